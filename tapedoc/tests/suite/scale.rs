//! Jobs of many ranks, and small files that declare much.

use ampi::prelude::*;
use serde_json::json;

use crate::support::{Folder, assert_has, numbers};

#[test]
fn the_traffic_of_many_ranks_is_listed_by_runs_of_peers() {
    let folder = Folder::recording(300, |world, x| {
        let (mut before, mut ghost) = ([Var::zero()], [Var::zero()]);
        world.scan(&x[..1], &mut before, Sum)?;
        world.sendrecv(&x[1..2], (world.rank() + 1) % 300, 0, &mut ghost, (world.rank() + 299) % 300, 0)?;
        let within = world.split(world.rank() / 100, 0)?.allreduce_one(x[2], Sum)?;
        world.allreduce_one(before[0] + ghost[0] + within, Sum)
    });
    let stats = &folder.json("stats tape.bin")[0];
    let (forward, reverse) = (stats["forward"].as_array().unwrap(), stats["reverse"].as_array().unwrap());
    assert!(forward.len() < 7 * 300 && reverse.len() == forward.len());
    let own: Vec<_> = forward.iter().filter(|run| run["from"] == 150).cloned().collect();
    let expected = [(0, 100, 1), (100, 50, 2), (150, 1, 3), (151, 1, 4), (152, 48, 3), (200, 100, 2)];
    let run = |(to, receivers, messages): (usize, usize, usize)| {
        let mut run = json!({"from": 150, "to": to, "messages": messages, "bytes": 8 * messages});
        if receivers > 1 {
            run["receivers"] = receivers.into();
        }
        run
    };
    assert_eq!(own, expected.map(run));
    assert!(reverse.contains(&json!({"from": 200, "senders": 100, "to": 150, "messages": 2, "bytes": 16})));
    assert_has(&folder.ok("stats tape.bin"), &["152-199"]);
    assert_has(
        &folder.ok("report tape.bin"),
        &["ranks 0 to 9 sends 2.4 KiB to ranks 10 to 19 in 301 messages"],
    );
    assert!(folder.ok("check tape.bin").lines().last().unwrap().starts_with("ok"));
    assert_eq!(numbers(&folder.json("grad tape.bin")[0][150]["gradient"]), [150.0, 1.0, 100.0]);
}

#[test]
fn inputs_are_traced_through_scans_and_sums() {
    let folder = Folder::recording(4, |world, x| {
        let mut sums = [Var::zero(); 3];
        world.exscan(&x[..1], &mut sums[..1], Sum)?;
        world.allreduce(&x[1..], &mut sums[1..], Sum)?;
        Ok([Var::zero(), Var::zero(), sums[0], sums[1]][world.rank()])
    });
    let found = folder.ok("check tape.bin");
    let unreached: Vec<_> =
        found.lines().filter_map(|line| line.split_once(": input")).map(|parts| parts.1).collect();
    let [one, two] = [" 2 reaches no output", "s 0, 2 reach no output"];
    assert_eq!(unreached, [one, one, two, two], "{found}");
}

/// Each call repeats one value, and so takes a few bytes.
fn declaring(ranks: usize, calls: usize, count: usize) -> Folder {
    let folder = Folder::recording(ranks, |world, x| {
        let (send, mut receive, later) =
            (vec![x[0]; count], vec![Var::zero(); calls * count], world.nonblocking());
        let requests = receive.chunks_mut(count).map(|receive| later.allreduce(&send, receive, Sum));
        wait_all(requests.collect::<ampi::Result<Vec<_>>>()?)?;
        Ok(receive[0])
    });
    assert!(folder.path("tape.bin").metadata().unwrap().len() < 10_000);
    folder
}

#[test]
fn the_buffers_of_calls_count_towards_the_memory() {
    // The values alone take 8 MiB: of one call, of calls that are open at once, and of several ranks.
    for (ranks, calls, count) in [(1, 1, 1 << 20), (1, 16, 1 << 16), (8, 1, 1 << 17)] {
        let folder = declaring(ranks, calls, count);
        for command in ["grad", "dump --adjoints"] {
            let refused = folder.tapedoc(&format!("{command} tape.bin --memory 32"));
            assert_eq!(refused.status, 1);
            assert_has(&refused.err, &["tape.bin", "more than the 32 MiB", "--memory"]);
        }
        assert_eq!(numbers(&folder.json("grad tape.bin --memory 64")[0][0]["gradient"]), [1.0, 0.0, 0.0]);
    }
}
