use super::trie::{Part, levels, parts};
use super::{Syntax, TopicTrie};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeSet;

pub(crate) fn dotted(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(words), 0..5).prop_map(|levels| levels.join("."))
}

/// The definition of a match, with no regard for speed.
pub(crate) fn matches(pattern: &str, syntax: Syntax, key: &str) -> bool {
    fn rest_matches(pattern: &[Part<'_>], key: &[&[u8]]) -> bool {
        match (pattern, key) {
            ([], []) => true,
            ([Part::Many, rest @ ..], _) => (0..=key.len()).any(|skipped| rest_matches(rest, &key[skipped..])),
            ([Part::One, rest @ ..], [_, key @ ..]) => rest_matches(rest, key),
            ([Part::Word(word), rest @ ..], [level, key @ ..]) => word == level && rest_matches(rest, key),
            _ => false,
        }
    }
    let pattern: Vec<_> = parts(pattern.as_bytes(), syntax).collect();
    let is_hidden =
        syntax == Syntax::Filter && key.starts_with('$') && matches!(pattern[..], [Part::One | Part::Many, ..]);
    !is_hidden && rest_matches(&pattern, &levels(key.as_bytes()).collect::<Vec<_>>())
}

fn found(patterns: &[&str], key: &str) -> Vec<String> {
    let mut trie = TopicTrie::default();
    for pattern in patterns {
        trie.update(pattern.as_bytes(), Syntax::Binding, |value| *value = Some(pattern.to_string()));
    }
    let mut found = Vec::new();
    trie.for_each_match(key.as_bytes(), |pattern| found.push(pattern.clone()));
    found
}

#[test]
fn wildcards_match_as_in_rabbitmq() {
    assert_eq!(found(&["a.*.c.#", "a.*"], "a.b.c"), ["a.*.c.#"]);
    assert_eq!(found(&["#", "*"], ""), ["#"]);
    assert_eq!(found(&["a.*.b"], "a..b"), ["a.*.b"]);
}

#[test]
fn many_hashes_on_a_long_key_do_not_backtrack() {
    let pattern = ["#."; 60].concat() + "x";
    assert!(found(&[&pattern], &["a"; 2000].join(".")).is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_trie_finds_each_matching_pattern_once(
        changes in prop::collection::vec((dotted(&["a", "b", "", "$s", "*", "+", "#"]), any::<bool>(), prop::bool::weighted(0.7)), 0..60),
        keys in prop::collection::vec(dotted(&["a", "b", "", "$s", "*", "+"]), 20),
    ) {
        let syntax = |is_filter| if is_filter { Syntax::Filter } else { Syntax::Binding };
        let (mut trie, mut present) = (TopicTrie::<BTreeSet<_>>::default(), BTreeSet::new());
        for (pattern, is_filter, is_added) in changes {
            let change = |set: &mut BTreeSet<_>| {
                if is_added { set.insert((pattern.clone(), is_filter)) } else { set.remove(&(pattern.clone(), is_filter)) }
            };
            change(&mut present);
            trie.update(pattern.as_bytes(), syntax(is_filter), |value| {
                change(value.get_or_insert_default());
                value.take_if(|set| set.is_empty());
            });
        }
        for key in keys {
            let mut found = Vec::new();
            trie.for_each_match(key.as_bytes(), |set| found.extend(set));
            found.sort();
            let expected: Vec<_> = present.iter().filter(|(pattern, is_filter)| matches(pattern, syntax(*is_filter), &key)).collect();
            prop_assert_eq!(found, expected, "for the key {:?}", key);
        }
    }
}
