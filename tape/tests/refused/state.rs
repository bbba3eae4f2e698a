#[derive(tape::State)]
struct Plain {
    u: Vec<f64>,
}

#[derive(tape::State)]
struct Borrowed<'a, T> {
    u: &'a [T],
}

#[derive(tape::State)]
struct Scratch<T> {
    u: T,
    #[state(work)]
    order: Vec<usize>,
}

fn main() {}
