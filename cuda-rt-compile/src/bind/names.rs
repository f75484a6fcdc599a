//! C++'s names in Rust's style.

/// Those that cannot be a name, and the types that generated code names.
const RESERVED: &str = "_ abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self Self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield \
    Bool Clone Context Copy Debug DeviceBuffer DeviceConstPtr DeviceCopy DevicePtr DeviceSlice Err LaunchConfig None Ok \
    Option PartialEq Result Some Stream TensorView TensorViewMut";

/// The words of a name: `vecAdd2D_f32` has `vec`, `add2d` and `f32`.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<_> = name.chars().collect();
    let mut words = vec![String::new()];
    for (at, &letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| letters[at]);
        let is_lower = |it: Option<char>| it.is_some_and(|it| it.is_ascii_lowercase());
        let starts_word = letter.is_ascii_uppercase()
            && (is_lower(before) || is_lower(letters.get(at + 1).copied()));
        if starts_word || !letter.is_ascii_alphanumeric() {
            words.push(String::new());
        }
        if letter.is_ascii_alphanumeric() {
            let last = words.len() - 1;
            words[last].push(letter.to_ascii_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

pub(super) fn snake_case(name: &str) -> String {
    usable(words(name).join("_"), "n")
}

pub(super) fn screaming_case(name: &str) -> String {
    usable(words(name).join("_").to_ascii_uppercase(), "N")
}

pub(super) fn camel_case(name: &str) -> String {
    let capitalised = |word: &String| word[..1].to_ascii_uppercase() + &word[1..];
    usable(words(name).iter().map(capitalised).collect(), "N")
}

/// `letter` goes before a name that starts with none.
fn usable(name: String, letter: &str) -> String {
    if !name.starts_with(|it: char| it.is_ascii_alphabetic()) {
        format!("{letter}{name}")
    } else if RESERVED.split_whitespace().any(|word| word == name) {
        name + "_"
    } else {
        name
    }
}

/// `name`, or else that with the first number that is not taken.
pub(super) fn unique(name: String, is_taken: impl Fn(&str) -> bool) -> String {
    let is_camel = name.starts_with(|it: char| it.is_ascii_uppercase())
        && name.contains(|it: char| it.is_ascii_lowercase());
    let separator = if is_camel || name.ends_with('_') { "" } else { "_" };
    let numbered = (2..).map(|number| format!("{name}{separator}{number}"));
    [name.clone()].into_iter().chain(numbered).find(|it| !is_taken(it)).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_take_rusts_style() {
        for (cpp, snake, screaming, camel) in [
            ("reverseCopy", "reverse_copy", "REVERSE_COPY", "ReverseCopy"),
            ("MatrixMulCUDA", "matrix_mul_cuda", "MATRIX_MUL_CUDA", "MatrixMulCuda"),
            ("RGBToGray2D", "rgb_to_gray2d", "RGB_TO_GRAY2D", "RgbToGray2d"),
            ("__d__type_t", "d_type_t", "D_TYPE_T", "DTypeT"),
            ("Vec<float, 4>", "vec_float_4", "VEC_FLOAT_4", "VecFloat4"),
            ("in", "in_", "IN", "In"),
            ("_2", "n2", "N2", "N2"),
        ] {
            assert_eq!(
                [snake_case(cpp), screaming_case(cpp), camel_case(cpp)],
                [snake, screaming, camel]
            );
        }
    }
}
