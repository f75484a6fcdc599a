//! Of groups that lie a stride apart, only the outermost need a test.
//!
//! With `x[i]` and `x[i + 2 * n]` inside a region, so is `x[i + n]`, whatever the sign of `n`.

use std::collections::HashMap;

use super::algebra::{Algebra, AtomId, Test};
use super::groups::Group;

/// The tests that dropped ones follow from, each with the strides along which they do.
#[derive(Default)]
pub(super) struct Strides(HashMap<Test, Vec<AtomId>>);

impl Strides {
    /// Drops a group whose test follows from another group's, once `new` is tested with them.
    pub(super) fn thin(&mut self, groups: &mut Vec<(Group, Test)>, new: &Test, algebra: &Algebra) {
        let tests = || groups.iter().map(|(_, test)| test);
        let needless = tests().enumerate().find_map(|(position, middle)| {
            let (old, stride) = tests()
                .find_map(|old| Some((old, stride_through([old, middle, new], algebra)?)))?;
            // The verifier looks along one stride at a time, so the ends of another have to stay.
            let mut ended = self.0.get(middle).into_iter().flatten();
            ended.all(|&it| it == stride).then(|| (position, old.clone(), stride))
        });
        if let Some((position, old, stride)) = needless {
            groups.remove(position);
            for end in [old, new.clone()] {
                self.0.entry(end).or_default().push(stride);
            }
        }
    }
}

/// The stride along which the middle one of three tests follows from the others.
fn stride_through(tests: [&Test; 3], algebra: &Algebra) -> Option<AtomId> {
    use Test::{All, Less};
    match tests {
        [
            Less { signed: false, left: first, right: a },
            Less { signed: false, left: middle, right: b },
            Less { signed: false, left: last, right: c },
        ] if a == b && b == c => {
            // The verifier has other rules for a region whose size is a constant.
            algebra.stride_through([first, middle, last]).filter(|_| a.as_constant().is_none())
        }
        [All(first), All(middle), All(last)]
            if first.len() == middle.len() && middle.len() == last.len() =>
        {
            let differing = (0..middle.len()).filter(|&it| middle[it] != last[it]);
            let mut strides =
                differing.map(|it| stride_through([&first[it], &middle[it], &last[it]], algebra));
            let stride = strides.next()??;
            strides.all(|it| it == Some(stride)).then_some(stride)
        }
        _ => None,
    }
}
