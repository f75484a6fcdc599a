//! Runs a test again as the ranks of a job, on one GPU and over the loopback interface.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::{env, thread};

const MEETING_PLACE: &str = "CUDA_RT_TEST_MEETING_PLACE";

/// The variables for a rank's index and for the count.
pub(crate) const TORCHRUN: [&str; 2] = ["RANK", "WORLD_SIZE"];

/// Where rank 0 listens, if this process is a rank.
pub(crate) fn meeting_place() -> Option<String> {
    env::var(MEETING_PLACE).ok()
}

/// Runs `test` in `count` processes, checks that all succeed, and gives what each printed.
pub(crate) fn start(test: &str, launcher: [&str; 2], count: usize) -> Vec<String> {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap();
    let run = |index: usize| {
        let output = Command::new(env::current_exe().unwrap())
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .env(MEETING_PLACE, address.to_string())
            .envs([(launcher[0], index.to_string()), (launcher[1], count.to_string())])
            // NCCL refuses two ranks on one GPU unless it takes them for two machines.
            .env("NCCL_HOSTID", format!("rank-{index}"))
            .envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")])
            .envs([("NCCL_NET_PLUGIN", "none"), ("NCCL_RAS_ENABLE", "0")])
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        println!("rank {index}: {printed}");
        assert!(output.status.success() && printed.contains("running 1 test"), "{}", output.status);
        printed
    };
    thread::scope(|scope| {
        let ranks: Vec<_> = (0..count).map(|index| scope.spawn(move || run(index))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}
