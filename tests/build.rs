//! Writes random branchy functions for the test `branches`, since an attribute needs source text.
//!
//! `AMPI_BRANCHY=SEED,COUNT` gives others than the usual ones.

use std::fmt::Write;
use std::{env, fs, path::Path};

use fastrand::Rng;

struct Writer {
    rng: Rng,
    /// The numbers in scope, and those of them that can be assigned to.
    readable: Vec<String>,
    writable: Vec<String>,
    names: usize,
    /// The function's own number. It may call the two before it.
    number: usize,
    /// Whether it may do what cannot be merged.
    is_wild: bool,
    in_loop: bool,
}

impl Writer {
    fn pick(&mut self, words: &str) -> String {
        self.rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap().to_owned()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn declare(&mut self, name: String) {
        self.readable.push(name.clone());
        self.writable.push(name);
    }

    fn forget(&mut self, count: usize) {
        for names in [&mut self.readable, &mut self.writable] {
            names.truncate(names.len() - count);
        }
    }

    fn variable(&mut self) -> String {
        self.rng.choice(&self.readable).unwrap().clone()
    }

    fn place(&mut self) -> String {
        self.rng.choice(&self.writable).unwrap().clone()
    }

    fn number(&mut self, depth: u32) -> String {
        let [v, w] = [self.variable(), self.variable()];
        let Some(depth) = depth.checked_sub(1) else { return v };
        match self.rng.u32(..12) {
            0 => format!("T::constant({})", self.pick("0.0 1.0 -0.5")),
            1..=3 => format!("({} {} {w})", self.number(depth), self.pick("+ - *")),
            4 => format!("({v} * 0.5).{}()", self.pick("sin cos abs tanh")),
            // The arms that are not taken here give NaN or infinity.
            5 => format!("(if {v} > 0.1 {{ {v}.sqrt() }} else {{ {w} }})"),
            6 => format!("(if {v}.abs() < 0.2 {{ {w} }} else {{ {w} / {v} }})"),
            7 => format!(
                "(if {} {{ {} }} else {{ {} }})",
                self.condition(1),
                self.number(depth),
                self.number(depth)
            ),
            8 if self.number % 6 >= 2 => format!("f{}([{v}, {w}, a, b], &mut [c; 3]).sin()", self.number - 2),
            _ => v,
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let v = self.variable();
        match (depth, self.rng.u32(..10)) {
            (1.., 0..=1) => format!(
                "({} {} {})",
                self.condition(depth - 1),
                self.pick("&& ||"),
                self.condition(depth - 1)
            ),
            (1.., 2) => format!("!({})", self.condition(depth - 1)),
            (_, 3) if self.in_loop => "i % 2 == 0".into(),
            (_, 4..=5) => format!("{v} {} {}", self.pick("< <= > >= == !="), self.pick("0.0 0.5 -1.0")),
            (_, 6) => format!("0.5 {} {v}", self.pick("< >=")),
            _ => format!("{} {} {v}", self.number(depth), self.pick("< <= > >=")),
        }
    }

    fn block(&mut self, depth: u32, may_return: bool) -> String {
        let known = self.readable.len();
        let mut text: String = (0..self.rng.u32(1..4)).map(|_| self.statement(depth, may_return)).collect();
        match self.rng.u32(..6) {
            0 if self.in_loop => text += "continue;",
            0 if may_return => write!(text, "return {};", self.number(1)).unwrap(),
            _ => {}
        }
        self.forget(self.readable.len() - known);
        format!("{{ {text} }}\n")
    }

    fn statement(&mut self, depth: u32, may_return: bool) -> String {
        let (place, name, [v, w]) = (self.place(), self.name(), [self.variable(), self.variable()]);
        let (test, value) = (self.condition(1), self.number(2));
        let declared = match (depth, self.rng.u32(..if self.is_wild { 20 } else { 15 })) {
            (_, 0) => format!("let mut {name} = {value};"),
            (_, 1) => format!(
                "let mut {name}; if {test} {{ {name} = {value}; }} else {{ {name} = {v}; {place} = {w}; }}"
            ),
            (_, 2) => format!("let (mut {name}, _) = if {test} {{ ({v}, {w}) }} else {{ ({value}, {v}) }};"),
            (_, 3) => return format!("if {v} {} {place} {{ {place} = {v}; }}", self.pick("< <= > >=")),
            (_, 4) => {
                return format!("let {name} = {test}; {place} += {v}; if !{name} {{ {place} -= {w}; }}");
            }
            (_, 5) => {
                let sign = self.pick("< > <=");
                return format!(
                    "let mut {name} = -1; let mut best = {v};
                     for k in 0..3 {{ if out[k] != 0.5 {{ if out[k] {sign} best {{ best = out[k]; {name} = k as i32; }} }} }}
                     if {name} != -1 {{ {place} = best * 2.0; }}"
                );
            }
            (_, 6) => return format!("if {test} {{ (a, b) = (b, a); }}"),
            (1.., 7..=9) => {
                let mut text = format!("if {test} {}", self.block(depth - 1, may_return));
                while self.rng.u32(..4) == 0 {
                    write!(text, "else if {} {}", self.condition(1), self.block(depth - 1, may_return))
                        .unwrap();
                }
                return if self.rng.bool() {
                    text + "else " + &self.block(depth - 1, may_return)
                } else {
                    text
                };
            }
            (1.., 10..=11) if !self.in_loop => {
                self.in_loop = true;
                self.declare("out[i]".into());
                let body = self.block(depth - 1, self.is_wild);
                self.forget(1);
                self.in_loop = false;
                return format!("for i in 0..3 {body}");
            }
            (_, 15) => return format!("if {test} {{ count += 1; {place} = {value}; }}"),
            (_, 16) => return format!("if {test} {{ log.push({v}); }}"),
            (_, 17) if self.in_loop => return format!("if {test} {{ break; }}"),
            (_, 18) => {
                return format!("if {v}.abs() < 2.5 {{ {place} += out[{v}.abs().to_usize().unwrap()]; }}");
            }
            (_, 19) => {
                return format!(
                    "if {test} {{ cell.set(cell.get() + 1.0); {place} = {place} * cell.get(); }}"
                );
            }
            _ => return format!("{place} {} {value};", self.pick("= += -= *=")),
        };
        self.declare(name);
        declared + "\n"
    }
}

fn function(rng: Rng, number: usize) -> String {
    let writable: Vec<String> = "a b c out[0] out[2] pair.0".split(' ').map(Into::into).collect();
    let readable = [&writable[..], &["x[3]".into(), "out[1]".into()]].concat();
    let is_wild = number % 2 == 1;
    let mut writer = Writer { rng, readable, writable, names: 0, number, is_wild, in_loop: false };
    let body: String = (0..4).map(|_| writer.statement(2, true)).collect();
    format!(
        "pub fn f{number}<T: Real>(x: [T; 4], out: &mut [T]) -> T {{
            let ([mut a, mut b, mut c, _], mut pair) = (x, (x[3], 0));
            let (mut count, mut log, cell) = (0, Vec::<T>::new(), std::cell::Cell::new(0.0));
            {body}
            a + 2.0 * b - c * pair.0 + {}
        }}\n",
        if is_wild { "log.iter().sum::<T>() + (count as f64 + cell.get()) * a" } else { "a" }
    )
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs\ncargo::rerun-if-env-changed=AMPI_BRANCHY");
    let setting = env::var("AMPI_BRANCHY").unwrap_or("1,48".into());
    let (seed, count) = setting.split_once(',').expect("AMPI_BRANCHY is SEED,COUNT");
    let (mut rng, count) = (Rng::with_seed(seed.parse().unwrap()), count.parse().unwrap());
    let functions: String = (0..count).map(|number| function(rng.fork(), number)).collect();
    let list: String = (0..count).map(|number| format!("f{number}, ")).collect();
    let module = format!(
        "{{ use ampi::prelude::*;
            {functions}
            pub fn all<T: Real>() -> Vec<super::Function<T>> {{ vec![{list}] }}
        }}"
    );
    let text = format!("pub mod written {module}\n#[ampi::branches]\npub mod merged {module}");
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("branchy.rs"), text).unwrap();
}
