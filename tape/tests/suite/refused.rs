//! What the macros say of code that they cannot take. `TRYBUILD=overwrite` renews the messages.

#[test]
fn compile_errors_name_their_cause() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
