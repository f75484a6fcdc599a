//! The manual's pages whose examples read files of this checkout, as doctests.

#[cfg(doctest)]
#[doc = include_str!("porting.md")]
mod porting_page {}

#[cfg(doctest)]
#[doc = include_str!("testing.md")]
mod testing_page {}

#[cfg(doctest)]
#[doc = include_str!("deployment.md")]
mod deployment_page {}

#[cfg(doctest)]
#[doc = include_str!("debugging.md")]
mod debugging_page {}

#[cfg(doctest)]
#[doc = include_str!("tuning.md")]
mod tuning_page {}
