//! What `dump`, `graph` and `stats` write.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::exercise::reseal;
use crate::programs;
use crate::support::{Folder, assert_has, numbers};

fn assert_snapshots(tape: &str, cases: &[(&str, &str)]) {
    let folder = Folder::with(tape);
    for &(name, arguments) in cases {
        // The last digit of `sin` and `exp` depends on the platform.
        insta::with_settings!({ filters => vec![(r"(\.\d{10})\d+", "$1")] }, {
            assert_snapshot!(name, folder.ok(arguments));
        });
    }
}

#[test]
fn snapshots() {
    let cases = [
        ("text", "dump tape.bin"),
        ("reverse", "dump tape.bin --rank 0 --reverse --adjoints"),
        ("latex", "dump tape.bin --rank 0 --latex"),
        ("json", "dump tape.bin --rank 0 --json"),
        ("csv", "dump tape.bin --rank 0 --csv"),
        ("dot", "graph tape.bin --mpi"),
        ("stats", "stats tape.bin"),
        ("stats_json", "stats tape.bin --json"),
    ];
    assert_snapshots("tour.bin", &cases);
}

#[test]
fn snapshots_of_branches() {
    let cases = [
        ("branches_text", "dump tape.bin --rank 1 --adjoints"),
        ("branches_latex", "dump tape.bin --rank 0 --rows 6..26 --latex"),
        ("branches_json", "dump tape.bin --rank 0 --rows 6..23 --json"),
        ("branches_csv", "dump tape.bin --rank 0 --rows 6..23 --csv"),
        ("branches_dot", "graph tape.bin --rank 0 --rows 2..17"),
        ("branches_stats", "stats tape.bin"),
    ];
    assert_snapshots("branches.bin", &cases);
}

#[test]
fn guards_are_counted_by_place_over_all_ranks() {
    let line = line!() + 2;
    let folder = Folder::recording(3, |_, x| {
        let count = || x.iter().filter(|&&x| x > 2.5).count();
        Ok(x[0] * (count() + tape::section("inner", || count() + count())) as f64)
    });
    let place = json!({"file": file!(), "line": line, "column": 46});
    let entry = |mut own: Value| {
        own.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
        own
    };
    let expected = [json!({"section": "inner", "guards": 18, "held": 12}), json!({"guards": 9, "held": 6})];
    assert_eq!(folder.json("stats tape.bin")[0]["guards"], json!(expected.map(entry)));
    assert_has(&folder.ok("report tape.bin"), &["Guards", &format!("{}:{line}:46", file!())]);
    // Version 1 has no places. Each of 3 comparisons comes in 7 forms.
    let old = &Folder::with("ops.bin").json("stats tape.bin")[0]["guards"];
    assert_eq!(
        [&old[0]["section"], &old[0]["guards"], &old[0]["file"]],
        [&json!("binary"), &json!(21), &Value::Null]
    );
}

#[test]
fn rows_are_numbered_from_both_ends_and_filters_keep_the_numbers() {
    let folder = Folder::with("calls.bin");
    let all = folder.json("dump tape.bin --rank 1");
    for (index, row) in all.iter().enumerate() {
        assert_eq!([&row["rank"], &row["forward"], &row["reverse"]], [1, index + 1, all.len() - index]);
    }
    assert_eq!([&all[0]["op"], &all[all.len() - 1]["op"]], ["start_of_tape", "end_of_tape"]);
    assert!(all.iter().filter(|row| row["op"] == "end_of_chunk").count() > 1);
    assert_eq!(folder.json("dump tape.bin --rank 1 --rows 17..130"), all[16..130]);
    assert_eq!(folder.json("dump tape.bin --rank 1 --last 3"), all[all.len() - 3..]);
    assert!(folder.json("dump tape.bin --rank 1 --reverse").iter().eq(all.iter().rev()));
    assert!(
        folder
            .json("dump tape.bin --rank 1 --mpi")
            .iter()
            .eq(all.iter().filter(|row| row["role"].is_string()))
    );

    let folder = Folder::with("ops.bin");
    let all = folder.json("dump tape.bin");
    let bounds: Vec<_> = (0..all.len()).filter(|&index| all[index]["note"] == "binary").collect();
    let places = |rows: &[Value]| {
        rows.iter().map(|row| (row["forward"].clone(), row["section"].clone())).collect::<Vec<_>>()
    };
    assert_eq!(places(&folder.json("dump tape.bin --section binary")), places(&all[bounds[0]..=bounds[1]]));
}

#[test]
fn values_cross_ranks_and_adjoints_end_in_the_gradient() {
    let folder = Folder::with("tour.bin");
    let rows = folder.json("dump tape.bin --rank 1 --adjoints");
    let received = rows.iter().find(|row| row["role"] == "receive").unwrap();
    assert_eq!(numbers(&received["values"]), programs::inputs(0)[..1]);
    assert_eq!(rows[1]["adjoints"], folder.json("grad tape.bin")[0][1]["gradient"]);
}

#[test]
fn traffic_counts_each_block_at_its_true_size() {
    #[derive(Clone, Copy)]
    struct Particle<T> {
        mass: T,
        kind: u32,
    }
    ampi::element!(Particle<T> { mass: T, kind: u32 });

    let folder = Folder::recording(3, |world, x| {
        let own = [Particle { mass: x[0], kind: 1 }; 5];
        let (mut all, counts) = (own, [1, 0, 4]);
        world.gatherv(&own[..counts[world.rank()]], &mut all, &counts, 1)?;
        Ok(all[4].mass)
    });
    let stats = &folder.json("stats tape.bin")[0];
    let cell = |from, to, bytes| json!({"from": from, "to": to, "messages": 1, "bytes": bytes});
    assert_eq!(stats["forward"], json!([cell(0, 1, 16), cell(2, 1, 64)]));
    assert_eq!(stats["reverse"], json!([cell(1, 0, 8), cell(1, 2, 32)]));
    for table in ["ranks", "kinds", "sections"] {
        let sum: u64 =
            stats[table].as_array().unwrap().iter().map(|share| share["bytes"].as_u64().unwrap()).sum();
        assert_eq!(stats["total"]["bytes"], sum);
    }
}

pub const LABEL: &str = "=a_b%c&amp;d#e\\f<g>\"h\" é ł Ω $x^2$ {~} -- \u{1b}[31m\t\n\\end{document}</table>";

fn pdf_text(folder: &Folder, options: &str) -> String {
    folder.ok(&format!("dump tape.bin --latex -o tape.tex {options}"));
    let log =
        folder.run("pdflatex", "-interaction=nonstopmode -halt-on-error -no-shell-escape tape.tex").ok();
    assert!(!log.contains("Overfull"), "{log}");
    folder.run("pdftotext", "-raw tape.pdf -").ok()
}

#[test]
fn labels_stay_text() {
    let folder = Folder::new();
    programs::external(LABEL).save(folder.path("tape.bin")).unwrap();
    let shown = LABEL.replace('\u{1b}', r"\u{1b}").replace('\t', r"\t").replace('\n', r"\n");
    for arguments in ["dump tape.bin", "stats tape.bin"] {
        assert_has(&folder.ok(arguments), &[&shown]);
    }
    assert_eq!(folder.tapedoc("grad tape.bin").err.lines().count(), 1);
    assert!(folder.json("dump tape.bin").iter().any(|row| row["op"] == LABEL && row["section"] == LABEL));
    let table = folder.ok("dump tape.bin --csv");
    let mut records = csv::Reader::from_reader(table.as_bytes()).into_records().map(Result::unwrap);
    assert!(records.any(|record| record[3] == format!("'{shown}")));

    folder.ok("graph tape.bin -o tape.dot");
    assert_has(
        &folder.run("dot", "-Tjson tape.dot").ok().replace("\\/", "/"),
        &[json!(shown).to_string().trim_matches('"')],
    );
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    assert_has(&squeeze(&pdf_text(&folder, "")), &[&squeeze(&shown.replace('Ω', "[U+03A9]"))]);
}

#[test]
fn the_places_of_guards_stay_text() {
    const FILE: &str = "=<g>\"a_b\",%&#$\\input{x}\u{1b}[31m\n.r";
    let folder = Folder::with("branches.bin");
    let (mut bytes, old) =
        (std::fs::read(folder.path("tape.bin")).unwrap(), b"tapedoc/tests/suite/programs.rs");
    while let Some(at) = bytes.windows(old.len()).position(|own| own == old) {
        bytes[at..at + old.len()].copy_from_slice(format!("{FILE:s<31}").as_bytes());
    }
    reseal(&mut bytes);
    std::fs::write(folder.path("tape.bin"), bytes).unwrap();
    let shown = format!("{FILE:s<31}").replace('\u{1b}', r"\u{1b}").replace('\n', r"\n");
    // The guard of the limiter, which goes another way on each rank.
    let (line, squeeze) = (format!("{shown}:138"), |text: &str| text.split_whitespace().collect::<String>());
    for arguments in ["dump tape.bin", "stats tape.bin"] {
        assert_has(&folder.ok(arguments), &[&line]);
    }
    assert_has(&squeeze(&pdf_text(&folder, "--adjoints")), &[&line]);
    let table = folder.ok("dump tape.bin --csv --rank 0 --rows 10");
    let record = csv::Reader::from_reader(table.as_bytes()).into_records().next().unwrap().unwrap();
    assert!(record.iter().skip(21).eq([&format!("'{shown}"), "138", "12", "true"]), "{record:?}");
    folder.ok("graph tape.bin -o tape.dot");
    assert_has(&folder.run("dot", "-Tjson tape.dot").ok(), &[json!(line).to_string().trim_matches('"')]);
    let page = folder.ok("report tape.bin");
    assert!(page.contains("=&lt;g&gt;&quot;a_b") && !page.contains("=<g>"));
}

#[test]
fn latex_has_every_formula_and_repeats_its_heading() {
    let text = pdf_text(&Folder::with("ops.bin"), "--adjoints");
    let pages = text.matches('\u{c}').count();
    assert!(pages > 2);
    assert_eq!(text.matches("fwd rev op").count(), pages);
    assert_has(&pdf_text(&Folder::with("calls.bin"), "--mpi --reverse"), &["adjoint: scatterv, root 1"]);
}
