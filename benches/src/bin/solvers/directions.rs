//! Eight directions against one, in both modes, and a Hessian-vector product.

use ampi::{Comm, Result};
use benches::case::{Case, LARGE};
use benches::markdown::{figure, heading, row};
use benches::workloads::Workload;

use crate::{best, ensure_close};

pub fn table(world: &Comm, quick: bool) -> Result<()> {
    heading(
        ["ms a sweep"],
        ["reverse", "8 at once", "ratio", "tangent", "8 at once", "ratio", "Hessian-vector"],
    );
    for reference in LARGE.iter().filter(|reference| !reference.case.name.branches()) {
        let case = Case { n: reference.case.n / if quick { 24 } else { 2 }, steps: 8, ..reference.case };
        let workload = Workload::new(world, case);
        let tape = world.driver().record(&workload.inputs, |x| workload.objective(world, x))?;
        let directions: Vec<[f64; 8]> = workload.inputs.iter().map(|&x| [x; 8]).collect();

        let (reverse, gradient) = best(|| Ok(tape.reverse(&[1.0])?))?;
        let (reverses, gradients) = best(|| Ok(tape.reverse_many(&[[1.0; 8]])?))?;
        let (tangent, slope) = best(|| Ok(tape.tangent(&workload.inputs)?))?;
        let (tangents, slopes) = best(|| Ok(tape.tangent_many(&directions)?))?;
        let (second, (again, _)) = best(|| Ok(tape.hessian_vector(&[1.0], &workload.inputs)?))?;

        let name = case.to_string();
        ensure_close(&name, &gradients.iter().map(|entries| entries[7]).collect::<Vec<_>>(), &gradient)?;
        ensure_close(&name, &again, &gradient)?;
        ensure_close(
            &name,
            &[slope[0], slopes[0][7]],
            &[gradient.iter().zip(&workload.inputs).map(|(g, x)| g * x).sum(); 2],
        )?;
        row(
            [name],
            [reverse, reverses, reverses / reverse, tangent, tangents, tangents / tangent, second]
                .map(figure),
        );
    }
    Ok(())
}
