//! The trace and the HTML report.

use ampi::profile::{Activity, Event, Profile, Tie};
use ampi::record::CallSite;
use insta::assert_snapshot;
use serde_json::Value;
use tape::file::Owner;

use crate::formats::LABEL;
use crate::programs;
use crate::support::{Folder, assert_has};

fn trace(folder: &Folder, files: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&folder.ok(&format!("trace {files}"))).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

/// When each message leaves and arrives, in microseconds.
fn flows(trace: &[Value]) -> Vec<[f64; 2]> {
    let times = |phase| {
        trace.iter().filter(move |event| event["ph"] == phase).map(|event| event["ts"].as_f64().unwrap())
    };
    times("s").zip(times("f")).map(Into::into).collect()
}

#[test]
fn a_trace_joins_the_messages_of_both_directions() {
    let folder = Folder::with("profiled.bin");
    assert_snapshot!("trace", folder.ok("trace tape.bin"));
    let flows = flows(&trace(&folder, "tape.bin"));
    assert!(flows.len() == 4 && flows.iter().all(|[sent, received]| sent < received), "{flows:?}");
    assert_has(&folder.ok("stats tape.bin"), &["gatherv (forward)", "gatherv (reverse)"]);
    assert_has(&Folder::with("tour.bin").tapedoc("trace tape.bin").err, &["tape.bin", "AMPI_PROFILE=1"]);
}

/// Rank 1's clock is an hour behind, and it completes its receives in the other order than it posted them.
fn skewed(folder: &Folder) {
    let message = |peer, posted| Some(Tie::Message { channel: 0, peer, tag: 0, posted });
    let event = |start, begins, ends| Event { activity: 0, start, duration: 1000, begins, ends };
    let ranks = [
        (3_600_000_000_000, vec![event(0, message(1, 0), None), event(10_000, message(1, 1), None)]),
        (0, vec![event(50_000, None, message(0, 1)), event(70_000, None, message(0, 0))]),
    ];
    for (rank, (epoch, events)) in (0..).zip(ranks) {
        let site = CallSite { call: LABEL.into(), file: LABEL.into(), line: 1 };
        let activities = vec![Activity { site, direction: LABEL.into(), waits: false }];
        let attachment = Profile { epoch, activities, events, dropped: 0 }.to_attachment();
        let path = folder.path(&format!("{rank}.bin"));
        programs::external(LABEL).save_as(path, Owner { rank, ranks: 2 }, &[attachment]).unwrap();
    }
}

#[test]
fn clocks_are_moved_just_enough_that_no_message_arrives_early() {
    let folder = Folder::new();
    skewed(&folder);
    assert_eq!(flows(&trace(&folder, "0.bin 1.bin")), [[0.0, 29.999], [10.0, 9.999]]);
}

#[test]
fn the_report_is_one_page_in_which_labels_stay_text() {
    let page = Folder::with("profiled.bin").ok("report tape.bin");
    assert_snapshot!("report", page.split_once("</style>").unwrap().1);
    assert!(["src=", "href=", "<script", "@import"].iter().all(|loader| !page.contains(loader)));

    let folder = Folder::new();
    skewed(&folder);
    folder.ok("report 0.bin 1.bin -o report.html");
    let offline =
        "--disable-background-networking --disable-component-update --host-resolver-rules=MAP*~NOTFOUND";
    let mut chromium = folder
        .command("chromium", "--headless --no-sandbox --disable-gpu --user-data-dir=profile --dump-dom");
    chromium.args(offline.split(' ').map(|flag| flag.replace('*', " * "))).arg(folder.path("report.html"));
    let dom = String::from_utf8(chromium.output().expect("scripts/test installs chromium").stdout).unwrap();
    assert_has(&dom, &["<span>=a_b%c&amp;amp;d#e\\f&lt;g&gt;\"h\" é ł Ω", "ok: walked", "Memory by section"]);
    assert_eq!((dom.matches("<table>").count(), dom.matches("class=\"arrow\"").count()), (3, 2));
    assert!(!dom.contains("<g>"));
}
