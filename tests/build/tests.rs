//! What users see from `cargo build`. These tests run cargo, so they need the checkout.

mod user_crate;

/// To accept new wording, run with `TRYBUILD=overwrite`.
#[test]
fn each_mistake_is_reported_once_on_its_own_tokens() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
