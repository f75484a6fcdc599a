//! Which Rust names C++ can use.

use cuda_rt_compile::source::is_identifier;
use syn::Ident;
use syn::ext::IdentExt;

const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char \
    char8_t char16_t char32_t class co_await co_return co_yield compl concept const const_cast \
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum \
    explicit export extern false float for friend goto if inline int long mutable namespace new \
    noexcept not not_eq nullptr operator or or_eq private protected public register \
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct \
    switch template this thread_local throw true try typedef typeid typename union unsigned using \
    virtual void volatile wchar_t while xor xor_eq";

/// The name without `r#`.
pub(crate) fn plain(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// Why C++ cannot declare something of this name, as the start of a message.
pub(crate) fn objection(name: &str) -> Option<String> {
    if KEYWORDS.split(' ').any(|keyword| keyword == name) {
        Some(format!("`{name}` is a keyword in C++"))
    } else if !is_identifier(name) {
        Some(format!("`{name}` is not an ASCII identifier, which NVRTC requires"))
    } else {
        None
    }
}
