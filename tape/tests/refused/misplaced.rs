#[tape::branches]
struct Cell;

#[tape::branches]
const fn constant() {}

#[tape::branches]
unsafe fn unchecked() {}

#[tape::branches(always)]
fn argument() {}

fn main() {}
