//! The id that ranks meet by, and handing it from rank 0 to the others over TCP.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread::sleep;
use std::time::{Duration, Instant};

use cuda_rt_sys::nccl::ncclUniqueId;

use super::{Rank, failure, has_finished, library};
use crate::error::Result;

/// Starts a request and its answer, so that neither side takes a stranger for a rank.
const GREETING: &[u8; 16] = b"cuda-rt nccl v1\n";
const RETRY: Duration = Duration::from_millis(20);
/// How long a connection may stay silent before it is given up. A rank then tries again.
const SILENCE: Duration = Duration::from_secs(2);

/// What the ranks of one communicator find each other by. One process makes it, and must live until
/// all have joined. It serves once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct UniqueId(pub(super) ncclUniqueId);

impl UniqueId {
    /// A new id. Send its bytes to the other ranks in any way, or use [`UniqueId::exchange`].
    pub fn new() -> Result<Self> {
        let nccl = library()?;
        let mut id = ncclUniqueId([0; 128]);
        // SAFETY: the pointer is valid for the write.
        let status = unsafe { (nccl.ncclGetUniqueId)(&mut id) };
        has_finished(nccl, status).map_err(|reason| failure("make an id for NCCL", reason))?;
        Ok(Self(id))
    }

    /// The id as bytes.
    pub fn to_bytes(self) -> [u8; 128] {
        self.0.0
    }

    /// The id whose bytes these are.
    pub fn from_bytes(bytes: [u8; 128]) -> Self {
        Self(ncclUniqueId(bytes))
    }

    /// Gives all ranks the same new id. Rank 0 listens at `address`, which must be one of its
    /// machine's, and the others fetch the id from there. They may start in any order.
    ///
    /// Like NCCL's own traffic, this is neither encrypted nor authenticated.
    pub fn exchange(address: impl ToSocketAddrs, rank: Rank, timeout: Duration) -> Result<Self> {
        if rank.checked()?.count == 1 {
            return Self::new();
        }
        let addresses = address.to_socket_addrs().map(Vec::from_iter);
        let addresses = addresses.map_err(|error| failure("look up rank 0's host:port", error))?;
        let meeting = Meeting { addresses, rank, start: Instant::now(), timeout };
        if rank.index > 0 {
            return meeting.fetch();
        }
        let id = Self::new()?;
        meeting.serve(id).map(|()| id)
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UniqueId").finish_non_exhaustive()
    }
}

struct Meeting {
    addresses: Vec<SocketAddr>,
    rank: Rank,
    start: Instant,
    timeout: Duration,
}

impl Meeting {
    fn serve(&self, id: UniqueId) -> Result<()> {
        let Self { addresses, rank: Rank { count, .. }, timeout, .. } = self;
        let fail =
            |reason: String| failure(format_args!("gather the ranks at {addresses:?}"), reason);
        let listener = TcpListener::bind(&addresses[..])
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(|error| fail(format!("{error}; give a free port of rank 0's machine")))?;
        let mut arrived = BTreeSet::from([0]);
        while arrived.len() < *count {
            if self.start.elapsed() >= *timeout {
                let missing: Vec<_> =
                    (0..*count).filter(|n| !arrived.contains(n)).take(16).collect();
                return Err(fail(format!(
                    "ranks {missing:?} of {count} did not come in {timeout:?}"
                )));
            }
            let Ok((mut peer, _)) = listener.accept() else {
                sleep(RETRY);
                continue;
            };
            let Ok([index, claimed]) = read_request(&mut peer) else { continue };
            if claimed != *count || index >= *count {
                return Err(fail(format!(
                    "a process came as rank {index} of {claimed}, but there are {count}"
                )));
            }
            if peer.write_all(&[&GREETING[..], &id.to_bytes()].concat()).is_ok() {
                arrived.insert(index);
            }
        }
        Ok(())
    }

    fn fetch(&self) -> Result<UniqueId> {
        let Self { addresses, timeout, .. } = self;
        let mut last = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for address in addresses.iter().cycle() {
            match self.ask(address) {
                Ok(id) => return Ok(id),
                Err(error) => last = error,
            }
            if self.start.elapsed() >= *timeout {
                break;
            }
            sleep(RETRY);
        }
        Err(failure(
            format_args!("reach rank 0 at {addresses:?} in {timeout:?}"),
            format_args!("{last}; check that it runs, and that all ranks have the same address"),
        ))
    }

    fn ask(&self, address: &SocketAddr) -> io::Result<UniqueId> {
        let left = self.timeout.saturating_sub(self.start.elapsed()).max(RETRY);
        let mut server = TcpStream::connect_timeout(address, left.min(SILENCE))?;
        server.set_read_timeout(Some(left))?;
        let [index, count] = [self.rank.index, self.rank.count].map(|n| (n as u32).to_le_bytes());
        server.write_all(&[&GREETING[..], &index, &count].concat())?;
        expect_greeting(&mut server)?;
        read(&mut server).map(UniqueId::from_bytes)
    }
}

/// The index and the count that a rank came with.
fn read_request(peer: &mut TcpStream) -> io::Result<[usize; 2]> {
    peer.set_nonblocking(false)?;
    peer.set_read_timeout(Some(SILENCE))?;
    expect_greeting(peer)?;
    Ok([read(peer)?, read(peer)?].map(|bytes| u32::from_le_bytes(bytes) as usize))
}

fn expect_greeting(peer: &mut TcpStream) -> io::Result<()> {
    if read(peer)? != *GREETING {
        return Err(io::Error::other("another program answers"));
    }
    Ok(())
}

fn read<const N: usize>(peer: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    peer.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: UniqueId = UniqueId(ncclUniqueId([7; 128]));

    /// The meetings of each `(index, count)`, at a free port of this machine.
    fn meetings<const N: usize>(ranks: [(usize, usize); N], timeout: Duration) -> [Meeting; N] {
        let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap();
        ranks.map(|(index, count)| {
            let rank = Rank { index, count, local: 0 };
            Meeting { addresses: vec![address], rank, start: Instant::now(), timeout }
        })
    }

    #[test]
    fn every_rank_gets_the_id_though_a_stranger_calls() {
        let [root, first, second] = meetings([(0, 3), (1, 3), (2, 3)], Duration::from_secs(20));
        std::thread::scope(|scope| {
            let served = scope.spawn(|| root.serve(ID));
            assert_eq!(first.fetch().unwrap(), ID);
            let mut stranger = TcpStream::connect(root.addresses[0]).unwrap();
            stranger.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
            assert_eq!(second.fetch().unwrap(), ID);
            served.join().unwrap().unwrap();
        });
    }

    #[test]
    fn absent_ranks_are_named() {
        let [root, other] = meetings([(0, 3), (1, 3)], Duration::from_millis(50));
        assert!(root.serve(ID).unwrap_err().to_string().contains("ranks [1, 2] of 3 did not come"));
        assert!(other.fetch().unwrap_err().to_string().contains("could not reach rank 0"));
    }

    #[test]
    fn a_rank_of_another_job_is_an_error() {
        let [root, other] = meetings([(0, 2), (1, 4)], Duration::from_secs(20));
        std::thread::scope(|scope| {
            let served = scope.spawn(|| root.serve(ID));
            while !served.is_finished() {
                assert!(other.ask(&other.addresses[0]).is_err());
                sleep(RETRY);
            }
            assert!(served.join().unwrap().unwrap_err().to_string().contains("rank 1 of 4"));
        });
    }
}
