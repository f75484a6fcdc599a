//! Whole programs as a user would write them, which fix the public names.
//!
//! They are included, not declared as modules, so that rustfmt leaves their lines where they are.

macro_rules! programs {
    ($($name:ident),*) => {$(
        #[deny(warnings)]
        mod $name {
            include!(concat!("../acceptance/", stringify!($name), ".rs"));

            #[test]
            fn runs() -> impl std::process::Termination {
                main()
            }
        }
    )*};
}

programs!(body_form, cu_file, faults, generics, graph, profile, source_form);
