//! One sort for every type.

use std::cmp::Ordering;

/// A stable sort. The standard one is compiled anew, at about 8 KB, for each type and comparison
/// that it is used with; this sorts positions, so all its callers share one copy.
pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let mut order = order(items.len(), &|left, right| compare(&items[left], &items[right]));
    // Each cycle of the permutation is followed once, and marked done by pointing at itself.
    for start in 0..order.len() {
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut order[place], place);
            if source == start || source == place {
                break;
            }
            items.swap(place, source);
            place = source;
        }
    }
}

#[inline(never)]
fn order(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<usize> = (0..length).collect();
    order.sort_unstable_by(|left, right| compare(*left, *right).then(left.cmp(right)));
    order
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_the_standard_stable_sort() {
        for length in 0..60u64 {
            let key = |index: u64| crate::text::fingerprint(&(index * length).to_le_bytes()) % 7;
            let mut ours: Vec<(u64, u64)> = (0..length).map(|index| (key(index), index)).collect();
            let mut standard = ours.clone();
            super::sort_by(&mut ours, |left, right| left.0.cmp(&right.0));
            standard.sort_by_key(|item| item.0);
            assert_eq!(ours, standard);
        }
    }
}
