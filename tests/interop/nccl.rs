//! NCCL, with real ranks in processes of their own.

use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use cuda_rt::graph::GraphBuilder;
use cuda_rt::interop::nccl::{Communicator, Element, Rank, Reduction, UniqueId, group};
use cuda_rt::prelude::*;
use cuda_rt::tune::Tuner;
use cuda_rt::{ErrorKind, Result};

use crate::ranks;
use crate::support::{Gate, assert_refused, isolated};

const PATIENT: Duration = Duration::from_secs(60);

/// Runs `test` as each of `count` ranks.
fn as_ranks(count: usize, test: fn(&Context, UniqueId, Rank) -> Result<()>) -> Result<()> {
    let Some(address) = ranks::meeting_place() else {
        ranks::start(thread::current().name().expect("the test's name"), ranks::TORCHRUN, count);
        return Ok(());
    };
    let context = Context::new(0)?;
    let rank = Rank::from_environment()?;
    test(&context, UniqueId::exchange(address, rank, PATIENT)?, rank)
}

/// A stream, a communicator that has connected to its peer, and a buffer.
fn connected(
    context: &Context,
    id: UniqueId,
    rank: Rank,
    timeout: Duration,
) -> Result<(Stream, Communicator, DeviceBuffer<i32>)> {
    let stream = context.new_stream()?;
    let communicator = Communicator::new(context, id, rank, timeout)?;
    let mut buffer = stream.upload(&[1, 1])?;
    communicator.all_reduce_in_place(&stream, &mut buffer, Reduction::Sum).issue()?;
    assert_eq!(stream.download(&buffer)?, [2, 2]);
    Ok((stream, communicator, buffer))
}

#[track_caller]
fn assert_aborted<T>(result: Result<T>, cause: &str) {
    let Err(error) = result else { panic!("no error, where one should say {cause:?}") };
    println!("{error}");
    assert_eq!(error.kind(), ErrorKind::Communication, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn a_simulated_gpu_is_refused() -> Result<()> {
    let error = Communicator::for_each_of(&[Context::simulated()?], PATIENT).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    Ok(())
}

#[test]
fn a_missing_library_is_an_error_with_a_remedy() -> Result<()> {
    isolated(&[("CUDA_RT_NCCL", "/no/such/nccl")], || {
        let error = UniqueId::new().unwrap_err().to_string();
        assert!(error.contains("/no/such/nccl: ") && error.contains("pip install"), "{error}");
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn each_operation_gives_the_right_values() -> Result<()> {
    fn reduces<T: Element + PartialEq + std::fmt::Debug>(
        stream: &Stream,
        communicator: &Communicator,
        number: fn(i8) -> T,
    ) -> Result<()> {
        use Reduction::*;
        let source = stream.upload(&[[2, 7], [6, 3]][communicator.rank().index].map(number))?;
        let mut target = stream.alloc(2)?;
        for (reduction, expected) in
            [(Sum, [8, 10]), (Product, [12, 21]), (Max, [6, 7]), (Min, [2, 3]), (Average, [4, 5])]
        {
            communicator.all_reduce(stream, &source, &mut target, reduction).issue()?;
            assert_eq!(stream.download(&target)?, expected.map(number), "{reduction:?}");
        }
        Ok(())
    }

    as_ranks(2, |context, id, rank| {
        let (stream, communicator, mut pair) = connected(context, id, rank, PATIENT)?;
        let own = rank.index as i32;
        let peer = 1 - rank.index;
        reduces(&stream, &communicator, i8::from)?;
        reduces(&stream, &communicator, i32::from)?;
        reduces(&stream, &communicator, i64::from)?;
        reduces(&stream, &communicator, |n| n as u8)?;
        reduces(&stream, &communicator, |n| n as u32)?;
        reduces(&stream, &communicator, |n| n as u64)?;
        reduces(&stream, &communicator, f16::from)?;
        reduces(&stream, &communicator, bf16::from)?;
        reduces(&stream, &communicator, f32::from)?;
        reduces(&stream, &communicator, f64::from)?;

        let mut four = stream.upload(&[own, 10, 100, -1000 * own])?;
        communicator.reduce_scatter(&stream, &four, &mut pair, Reduction::Sum).issue()?;
        assert_eq!(stream.download(&pair)?, [[1, 20], [200, -1000]][rank.index]);
        communicator.all_gather(&stream, &pair, &mut four).issue()?;
        assert_eq!(stream.download(&four)?, [1, 20, 200, -1000]);
        communicator.broadcast(&stream, &mut pair, 1).issue()?;
        assert_eq!(stream.download(&pair)?, [200, -1000]);

        // This is too much for NCCL to buffer, so only a group lets both send first.
        let outgoing = stream.upload(&vec![[own, 5, 6]; 1 << 20])?;
        let mut incoming = stream.alloc::<[i32; 3]>(outgoing.len())?;
        group([
            communicator.send(&stream, &outgoing, peer),
            communicator.receive(&stream, &mut incoming, peer),
        ])?;
        assert!(stream.download(&incoming)?.iter().all(|each| *each == [1 - own, 5, 6]));

        let mut empty = stream.alloc::<f32>(0)?;
        communicator.all_reduce_in_place(&stream, &mut empty, Reduction::Sum).issue()?;
        stream.synchronize()
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn an_operation_is_ordered_with_other_streams() -> Result<()> {
    as_ranks(2, |context, id, rank| {
        let (stream, communicator, mut source) = connected(context, id, rank, PATIENT)?;
        let [writer, reader, overwriter] = [(); 3].map(|()| context.new_stream().unwrap());
        let mut target = stream.zeros::<i32>(2)?;
        let mut copy = stream.zeros::<i32>(2)?;
        let gate = Gate::close(&writer)?;
        writer.fill(&mut source, 21)?;
        communicator.all_reduce(&stream, &source, &mut target, Reduction::Sum).issue()?;
        reader.copy(&target, &mut copy)?;
        overwriter.fill(&mut source, 0)?;
        drop((source, target));
        assert!(gate.holds(&stream)? && gate.holds(&reader)?);
        gate.open();
        assert_eq!(reader.download(&copy)?, [42, 42]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_graph_replays_operations_and_keeps_their_communicator() -> Result<()> {
    as_ranks(2, |context, id, rank| {
        let (stream, communicator, mut pair) = connected(context, id, rank, PATIENT)?;
        let own = rank.index as i32;
        let peer = 1 - rank.index;
        let mut gathered = stream.zeros::<i32>(4)?;
        let mut received = stream.zeros::<i32>(2)?;
        let mut work = |stream: &Stream| {
            let mut sum = stream.alloc(2)?;
            communicator.all_reduce(stream, &pair, &mut sum, Reduction::Sum).issue()?;
            communicator.all_gather(&stream.fork()?, &sum, &mut gathered).issue()?;
            group([
                communicator.send(stream, &pair, peer),
                communicator.receive(stream, &mut received, peer),
            ])
        };
        let mut captured = stream.capture(&mut work)?;
        assert_refused(captured.recapture(&mut work), &["make a new graph"]);
        let mut builder = GraphBuilder::new(context)?;
        builder.add(&[], work)?;
        let built = builder.build()?;
        assert_eq!(stream.download(&gathered)?, [0; 4], "a capture runs nothing");

        let other = context.new_stream()?;
        let mut communicator = Some(communicator);
        for (round, graph) in (1..).zip([&captured, &built, &captured, &captured]) {
            stream.upload_into(&[round, 10 * own], &mut pair)?;
            graph.launch(&other)?;
            assert_eq!(stream.download(&gathered)?, [2 * round, 10, 2 * round, 10]);
            assert_eq!(stream.download(&received)?, [round, 10 - 10 * own]);
            if let Some(communicator) = communicator.take_if(|_| round == 2) {
                communicator.all_reduce_in_place(&stream, &mut pair, Reduction::Sum).issue()?;
                assert_eq!(stream.download(&pair)?, [4, 10]);
            }
        }
        captured.launch(&other)?;
        let start = Instant::now();
        drop((built, captured));
        assert!(start.elapsed() < PATIENT, "leaving timed out");
        other.synchronize()
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_replay_times_out_and_its_graph_is_refused_from_then_on() -> Result<()> {
    as_ranks(2, |context, id, rank| {
        let timeout = Duration::from_secs(5);
        let (stream, communicator, mut buffer) = connected(context, id, rank, timeout)?;
        let graph = stream.capture(|stream| {
            communicator.all_reduce_in_place(stream, &mut buffer, Reduction::Sum).issue()
        })?;
        if rank.index == 1 {
            thread::sleep(timeout + Duration::from_secs(1));
            communicator.abort();
        } else {
            graph.launch(&stream)?;
            assert_aborted(stream.download(&buffer), "timed out after 5s");
        }
        assert_aborted(graph.launch(&stream), "aborted");
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_dead_peer_is_an_error_in_place_of_a_result() -> Result<()> {
    as_ranks(2, |context, id, rank| {
        let (stream, communicator, mut buffer) =
            connected(context, id, rank, Duration::from_secs(10))?;
        if rank.index == 1 {
            // The peer may still be receiving the last result.
            thread::sleep(Duration::from_secs(1));
            std::process::exit(0);
        }
        communicator.all_reduce_in_place(&stream, &mut buffer, Reduction::Sum).issue()?;
        assert_aborted(context.new_stream()?.download(&buffer), "all-reduce on rank 0 of 2");
        assert_aborted(stream.synchronize(), "all-reduce on rank 0 of 2");
        assert_aborted(communicator.broadcast(&stream, &mut buffer, 0).issue(), "aborted");

        let survivors = Communicator::for_each_of(std::slice::from_ref(context), PATIENT)?;
        survivors[0].all_gather(&stream, &stream.upload(&[5, 6])?, &mut buffer).issue()?;
        assert_eq!(stream.download(&buffer)?, [5, 6]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_silent_peer_times_out() -> Result<()> {
    as_ranks(2, |context, id, rank| {
        let timeout = Duration::from_secs(10);
        let (stream, communicator, mut buffer) = connected(context, id, rank, timeout)?;
        if rank.index == 1 {
            thread::sleep(timeout + Duration::from_secs(2));
            communicator.abort();
            return Ok(());
        }
        communicator.all_reduce_in_place(&stream, &mut buffer, Reduction::Sum).issue()?;
        assert_aborted(stream.download(&buffer), "timed out after 10s");
        assert_aborted(communicator.check(), "timed out");
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn another_thread_can_abort_a_wait() -> Result<()> {
    as_ranks(2, |context, id, rank| {
        let (stream, communicator, mut buffer) = connected(context, id, rank, PATIENT)?;
        if rank.index == 1 {
            thread::sleep(Duration::from_secs(3));
            communicator.abort();
            return Ok(());
        }
        let (issued, awaited) = channel();
        thread::scope(|scope| {
            let communicator = &communicator;
            scope.spawn(move || awaited.recv().map(|()| communicator.abort()));
            communicator.all_reduce_in_place(&stream, &mut buffer, Reduction::Sum).issue()?;
            issued.send(()).unwrap();
            assert_aborted(stream.synchronize(), "`abort` was called");
            Ok(())
        })
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn joining_times_out_without_the_peer() -> Result<()> {
    as_ranks(1, |context, id, rank| {
        let joined =
            Communicator::new(context, id, Rank { count: 2, ..rank }, Duration::from_secs(3));
        assert_aborted(joined, "could not join a communicator on rank 0 of 2: it timed out");
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn one_process_drives_all_its_gpus_and_mistakes_lose_nothing() -> Result<()> {
    as_ranks(1, |context, _, _| {
        let devices = cuda_rt::Device::all()?;
        let contexts = devices.iter().map(|it| it.primary_context()).collect::<Result<Vec<_>>>()?;
        let all = Communicator::for_each_of(&contexts, PATIENT)?;
        let streams = contexts.iter().map(Context::new_stream).collect::<Result<Vec<_>>>()?;
        let mut buffers =
            streams.iter().map(|it| it.upload(&[3_u64])).collect::<Result<Vec<_>>>()?;

        let first = &all[0];
        let stream = &streams[0];
        let one = &mut buffers[0];
        let mut long = stream.zeros::<u64>(999)?;
        let refused = first.all_reduce(stream, one, &mut long, Reduction::Sum).issue();
        assert_refused(refused, &["all-reduce", "target has 999 elements", "source's 1"]);
        assert_refused(first.all_gather(stream, one, &mut long).issue(), &["all-gather", "999"]);
        let refused = first.reduce_scatter(stream, one, &mut long, Reduction::Sum).issue();
        assert_refused(refused, &["reduce-scatter", "999"]);
        assert_refused(first.broadcast(stream, one, 77).issue(), &["no rank 77"]);
        assert_refused(first.send(stream, one, 0).issue(), &["to itself"]);
        let running = context.new_stream()?;
        let in_part = stream.capture(|captured| {
            group([first.broadcast(captured, one, 0), first.broadcast(&running, &mut long, 0)])
        });
        assert_refused(in_part, &["all be in one capture"]);
        let tuner = Tuner::new("broadcast").candidate("only", [], ()).store_nothing();
        let tuned = tuner.run(stream, &[], |it, ()| first.broadcast(it, one, 0).issue());
        assert!(tuned.unwrap_err().to_string().contains("outside the tuner"));
        let stranger = context.device().new_context()?.new_stream()?;
        assert_refused(first.broadcast(&stranger, one, 0).issue(), &["another context"]);
        assert_refused(
            first.broadcast(stream, &mut stranger.zeros::<u8>(1)?, 0).issue(),
            &["context"],
        );
        let twice = Communicator::for_each_of(&[context.clone(), context.clone()], PATIENT);
        assert_refused(twice, &["given twice"]);

        let ranks = all.iter().zip(&streams).zip(&mut buffers);
        group(
            ranks.map(|((it, stream), buffer)| {
                it.all_reduce_in_place(stream, buffer, Reduction::Sum)
            }),
        )?;
        for (stream, buffer) in streams.iter().zip(&buffers) {
            assert_eq!(stream.download(buffer)?, [3 * all.len() as u64]);
        }
        Ok(())
    })
}
