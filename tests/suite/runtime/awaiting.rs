//! `.await` on streams, events and downloads.

use std::pin::{Pin, pin};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use cuda_rt::{ErrorKind, Result};
use pollster::block_on;

use super::{assert_fails, crash, isolated, ready_stream, shared, threads};
use crate::support::{Gate, assert_refused, own_context, stream};

fn is_pending(future: Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[test]
fn futures_are_pending_until_their_work_is_done_and_wake_the_latest_waker() -> Result<()> {
    let stream = ready_stream(&own_context()?)?;
    let mut data = stream.upload(&[1_u32, 2])?;
    let gate = Gate::close(&stream)?;
    shared::add(&stream, threads(2), &mut data, 10)?;
    let event = stream.record()?;
    let mut finished = pin!(stream.finished());
    let mut reached = pin!(event.reached());
    let mut download = pin!(stream.download_async(&data));
    stream.fill(&mut data, 0)?;
    assert!(gate.holds(&stream)?);
    assert!(is_pending(finished.as_mut()) && is_pending(reached.as_mut()));
    assert!(is_pending(download.as_mut()));
    gate.open();
    block_on(async {
        reached.await?;
        assert!(event.is_reached()?);
        finished.await?;
        assert_eq!(download.await?, [11, 12]);
        (&event).await.and((&stream).await)
    })
}

#[test]
fn downloads_of_any_size_arrive() -> Result<()> {
    let stream = stream()?;
    for len in [0, 1, 1 << 16, (1 << 18) + 3] {
        let numbers: Vec<u32> = (0..len).collect();
        let download = stream.download_async(&stream.upload(&numbers)?);
        assert!(std::thread::spawn(|| block_on(download)).join().unwrap()? == numbers);
    }
    Ok(())
}

#[test]
fn futures_may_be_cancelled_or_forgotten() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let data = stream.upload(&[7_u32; 4])?;
    let gate = Gate::close(&stream)?;
    assert!(is_pending(pin!(stream.finished())) && is_pending(pin!(stream.download_async(&data))));
    assert!(is_pending(pin!(stream.record()?.reached())) || gate.was_sat_out());
    std::mem::forget(stream.download_async(&data));
    gate.open();
    assert_eq!(stream.download(&data)?, [7; 4]);
    Ok(())
}

#[test]
fn an_executor_may_run_the_task_inside_its_waker() -> Result<()> {
    type Job = Pin<Box<dyn Future<Output = Result<Vec<u32>>> + Send>>;
    struct Inline(Mutex<Job>, Sender<Result<Vec<u32>>>);
    impl Wake for Inline {
        fn wake(self: Arc<Self>) {
            let waker = Waker::from(self.clone());
            let poll = self.0.lock().unwrap().as_mut().poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(result) = poll {
                self.1.send(result).unwrap();
            }
        }
    }
    let stream = own_context()?.new_stream()?;
    let (sender, result) = channel();
    let data = stream.upload(&[3])?;
    let gate = Gate::close(&stream)?;
    Arc::new(Inline(Mutex::new(Box::pin(stream.download_async(&data))), sender)).wake();
    gate.open();
    assert_eq!(result.recv_timeout(Duration::from_secs(20)).unwrap()?, [3]);
    Ok(())
}

#[test]
fn futures_report_a_bad_index() -> Result<()> {
    let writer = stream()?;
    let reader = stream()?;
    let mut data = writer.zeros(1)?;
    shared::add(&writer, threads(2), &mut data, 1)?;
    assert_fails(block_on(reader.download_async(&data)), ErrorKind::BadIndex, &["`data`"]);
    assert_fails(block_on(writer.finished()), ErrorKind::BadIndex, &["`data`"]);
    block_on(writer.finished())
}

#[test]
fn captured_work_cannot_be_awaited() -> Result<()> {
    let graph = stream()?.capture(|stream| {
        assert_refused(block_on(stream.finished()), &["captured"]);
        assert_refused(block_on(stream.record()?.reached()), &["capture"]);
        assert_refused(block_on(stream.download_async(&stream.zeros::<u8>(1)?)), &["captured"]);
        Ok(())
    });
    graph.map(drop)
}

#[test]
fn futures_wake_with_the_error_when_the_device_faults() -> Result<()> {
    isolated(&[], || {
        let stream = ready_stream(&own_context()?)?;
        let data = stream.zeros::<u32>(4)?;
        let gate = Gate::close(&stream)?;
        crash(&stream)?;
        let finished = stream.finished();
        let reached = stream.record()?.reached();
        let download = stream.download_async(&data);
        gate.open();
        assert_fails(block_on(finished), ErrorKind::Fault, &["`crash`", "ruined"]);
        assert_fails(block_on(reached), ErrorKind::Fault, &["ruined"]);
        assert_fails(block_on(download), ErrorKind::Fault, &["ruined"]);
        assert_fails(block_on(stream.finished()), ErrorKind::Fault, &["ruined"]);
        Ok(())
    })
}
