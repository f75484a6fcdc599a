//! Whole programs as a user would write them, which fix the public names.
//!
//! They are included, not declared as modules, so that rustfmt leaves their lines where they are.

macro_rules! programs {
    ($($name:ident),*) => {$(
        #[deny(warnings)]
        mod $name {
            include!(concat!("../acceptance/", stringify!($name), ".rs"));

            #[test]
            fn runs() -> cuda_rt::Result<()> {
                main()
            }
        }
    )*};
}

programs!(body_form, cu_file, faults, generics, graph, source_form);
