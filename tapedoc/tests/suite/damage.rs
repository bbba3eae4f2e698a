//! Files that are not what they should be.

use std::fs;

use crate::exercise::{exercise, reseal};
use crate::support::{Folder, assert_has, committed};

#[test]
fn a_bad_file_gets_one_line_with_its_path_and_the_cause() {
    let (folder, good) = (Folder::new(), fs::read(committed("calls.bin")).unwrap());
    let changed = |at: usize| [&good[..at], &[good[at] ^ 2], &good[at + 1..]].concat();
    fs::create_dir(folder.path("folder")).unwrap();
    for (name, bytes, cause) in [
        ("missing", None, "No such file"),
        ("folder", None, "not a regular file"),
        ("nothing", Some(Vec::new()), "empty"),
        ("foreign", Some(b"%PDF-1.5, which is something else".to_vec()), "not a tape file"),
        ("newer", Some(changed(8)), "version 3"),
        ("short", Some(good[..good.len() / 2].to_vec()), "cut short"),
        ("changed", Some(changed(good.len() - 40)), "wrong checksum"),
        ("longer", Some([&good[..], b"more"].concat()), "follow the last part"),
    ] {
        bytes.inspect(|bytes| fs::write(folder.path(name), bytes).unwrap());
        for command in ["dump", "check", "stats", "grad", "graph", "report"] {
            let ran = folder.tapedoc(&format!("{command} {name}"));
            assert_eq!((ran.status, ran.err.lines().count()), (1, 1), "{command} {name}: {}", ran.err);
            assert_has(&ran.err, &[&format!("{name}: "), cause]);
        }
    }
}

#[test]
fn a_cut_file_shows_what_precedes_the_cut() {
    let (folder, good) = (Folder::with("ops.bin"), fs::read(committed("ops.bin")).unwrap());
    fs::write(folder.path("cut.bin"), &good[..good.len() / 2]).unwrap();
    let columns =
        |text: String| text.lines().map(|line| line.split(',').take(5).collect()).collect::<Vec<String>>();
    let (all, shown) =
        (columns(folder.ok("dump tape.bin --csv")), columns(folder.tapedoc("dump cut.bin --csv").out));
    assert!(shown.len() > all.len() / 4 && all.starts_with(&shown));
    assert!(folder.tapedoc("dump cut.bin --latex").out.ends_with("\\end{longtable}\n\\end{document}\n"));
}

#[test]
fn damage_behind_correct_checksums_causes_no_panic() {
    let good = fs::read(committed("tour.bin")).unwrap();
    let mut resealed = good.clone();
    reseal(&mut resealed);
    assert_eq!(resealed, good);
    let readable = (0..good.len()).filter(|&at| {
        let mut bytes = good.clone();
        bytes[at] ^= 1 << (at % 8);
        reseal(&mut bytes);
        exercise(bytes)
    });
    // A changed value is still a tape, and a changed count is not.
    assert!((good.len() / 10..good.len() * 9 / 10).contains(&readable.count()));
}
