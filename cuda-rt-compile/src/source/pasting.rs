//! Finds the words whose spelling matters, because a macro pastes or quotes what they stand for.

use std::collections::{HashMap, HashSet};

use super::{TokenKind, directives, tokens};

/// The words that are a whole argument of a macro which uses `#` or `##`, or which calls one that
/// does, and the words that those are defined as.
pub fn pasted_words<'a>(texts: &[&'a str]) -> HashSet<&'a str> {
    let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
    let mut aliases: HashMap<&str, Vec<&str>> = HashMap::new();
    for define in
        texts.iter().flat_map(|text| directives(text)).filter(|it| it.keyword() == "define")
    {
        let body = define.tokens.get(3..).unwrap_or_default();
        for token in body {
            users.entry(token.text).or_default().push(define.operand());
        }
        if let [only] = body {
            aliases.entry(define.operand()).or_default().push(only.text);
        }
    }
    let pasting = closure(vec!["#"], &users);

    let mut arguments = Vec::new();
    for text in texts {
        let code: Vec<_> =
            tokens(text).filter(|it| !it.is_blank() && it.kind != TokenKind::LineEnd).collect();
        // For each open bracket, whether it holds the arguments of such a macro.
        let mut open = Vec::new();
        for window in code.windows(3) {
            match [window[0].text, window[1].text, window[2].text] {
                [name, "(", _] => open.push(pasting.contains(name)),
                [_, ")", _] => _ = open.pop(),
                ["(" | ",", word, ")" | ","] if open.last() == Some(&true) => arguments.push(word),
                _ => {}
            }
        }
    }
    closure(arguments, &aliases)
}

/// `words`, and all that they lead to.
fn closure<'a>(mut words: Vec<&'a str>, next: &HashMap<&str, Vec<&'a str>>) -> HashSet<&'a str> {
    let mut reached = HashSet::new();
    while let Some(word) = words.pop() {
        if reached.insert(word) {
            words.extend(next.get(word).into_iter().flatten());
        }
    }
    reached
}
