//! Topic patterns, and a trie that finds all that match a key in time that follows the key, not their number.

use foldhash::HashMap;
use smallvec::SmallVec;

/// How a pattern spells its wildcards. In both, `#` is any number of levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Syntax {
    /// `*` is one level.
    Binding,
    /// `+` is one level, and a leading wildcard skips keys that start with `$`.
    Filter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part<'a> {
    Word(&'a [u8]),
    One,
    Many,
}

/// The levels of a key. The empty key has none.
pub(crate) fn levels(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|byte| *byte == b'.').skip(usize::from(key.is_empty()))
}

pub(crate) fn parts(pattern: &[u8], syntax: Syntax) -> impl Iterator<Item = Part<'_>> {
    levels(pattern).map(move |level| match (level, syntax) {
        (b"#", _) => Part::Many,
        (b"*", Syntax::Binding) | (b"+", Syntax::Filter) => Part::One,
        (word, _) => Part::Word(word),
    })
}

type NodeId = u32;

/// Patterns that match any key start here.
const ROOT: NodeId = 0;
/// Patterns that skip `$` keys start here.
const GUARDED_ROOT: NodeId = 1;
/// No node has the root as its child.
const NO_CHILD: NodeId = ROOT;

/// A map from topic patterns to values. Nodes lie in one vector, so that no depth of pattern needs recursion.
#[derive(Debug)]
pub struct TopicTrie<T> {
    nodes: Vec<Node<T>>,
    free: Vec<NodeId>,
}

#[derive(Debug)]
struct Node<T> {
    words: Words,
    one: NodeId,
    many: NodeId,
    /// Reached by `#`, so it stays active for every further level.
    repeats: bool,
    value: Option<T>,
}

/// A node's children by their words. Most nodes have none or one, which takes no table and no hash.
#[derive(Debug)]
enum Words {
    None,
    Only(Box<[u8]>, NodeId),
    Several(Box<HashMap<Box<[u8]>, NodeId>>),
}

impl Words {
    #[inline(always)]
    fn get(&self, word: &[u8]) -> NodeId {
        match self {
            Words::Only(only, child) if **only == *word => *child,
            Words::Several(all) => all.get(word).copied().unwrap_or(NO_CHILD),
            _ => NO_CHILD,
        }
    }

    /// The word must be new.
    fn add(&mut self, word: &[u8], child: NodeId) {
        match self {
            Words::None => *self = Words::Only(word.into(), child),
            Words::Only(first, its_child) => {
                let both = [(std::mem::take(first), *its_child), (word.into(), child)];
                *self = Words::Several(HashMap::from_iter(both).into());
            }
            Words::Several(all) => drop(all.insert(word.into(), child)),
        }
    }

    /// The word must be there.
    fn remove(&mut self, word: &[u8]) {
        match self {
            Words::Several(all) if all.len() > 1 => drop(all.remove(word)),
            _ => *self = Words::None,
        }
    }
}

impl<T> Node<T> {
    fn new(repeats: bool) -> Self {
        Node { words: Words::None, one: NO_CHILD, many: NO_CHILD, repeats, value: None }
    }

    fn child(&self, part: Part<'_>) -> Option<NodeId> {
        let child = match part {
            Part::Word(word) => self.words.get(word),
            Part::One => self.one,
            Part::Many => self.many,
        };
        Some(child).filter(|child| *child != NO_CHILD)
    }

    fn set_child(&mut self, part: Part<'_>, child: NodeId) {
        match part {
            Part::Word(word) if child == NO_CHILD => self.words.remove(word),
            Part::Word(word) => self.words.add(word, child),
            Part::One => self.one = child,
            Part::Many => self.many = child,
        }
    }

    fn is_unused(&self) -> bool {
        self.value.is_none() && matches!(self.words, Words::None) && self.one == NO_CHILD && self.many == NO_CHILD
    }
}

impl<T> Default for TopicTrie<T> {
    fn default() -> Self {
        TopicTrie { nodes: vec![Node::new(false), Node::new(false)], free: Vec::new() }
    }
}

fn root_of(pattern: &[u8], syntax: Syntax) -> NodeId {
    let starts_wild = matches!(parts(pattern, syntax).next(), Some(Part::One | Part::Many));
    if syntax == Syntax::Filter && starts_wild { GUARDED_ROOT } else { ROOT }
}

impl<T> TopicTrie<T> {
    fn node(&self, id: NodeId) -> &Node<T> {
        &self.nodes[id as usize]
    }

    /// Changes the value under a pattern. Leaving `None` removes the pattern.
    /// `#.#` is the same pattern as `#`, since a long run of them would take quadratic time to match.
    pub fn update<R>(&mut self, pattern: &[u8], syntax: Syntax, change: impl FnOnce(&mut Option<T>) -> R) -> R {
        let mut path = SmallVec::<[_; 8]>::new();
        let mut at = root_of(pattern, syntax);
        for part in parts(pattern, syntax) {
            if part == Part::Many && self.node(at).repeats {
                continue;
            }
            path.push((at, part));
            at = self.node(at).child(part).unwrap_or_else(|| self.add_child(at, part));
        }
        let result = change(&mut self.nodes[at as usize].value);
        while self.node(at).is_unused()
            && let Some((parent, part)) = path.pop()
        {
            self.nodes[at as usize] = Node::new(false);
            self.free.push(at);
            self.nodes[parent as usize].set_child(part, NO_CHILD);
            at = parent;
        }
        result
    }

    fn add_child(&mut self, parent: NodeId, part: Part<'_>) -> NodeId {
        let child = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::new(false));
            self.nodes.len() as NodeId - 1
        });
        self.nodes[child as usize].repeats = part == Part::Many;
        self.nodes[parent as usize].set_child(part, child);
        child
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().filter_map(|node| node.value.as_ref())
    }

    /// Visits the value of each pattern that matches `key`, once.
    ///
    /// While only one pattern can go on, that one is simply followed.
    #[inline]
    pub fn for_each_match<'t>(&'t self, key: &[u8], mut visit: impl FnMut(&'t T)) {
        let mut levels = levels(key).peekable();
        let has_second_root = !key.starts_with(b"$") && !self.node(GUARDED_ROOT).is_unused();
        let mut at = ROOT;
        while !has_second_root && self.node(at).many == NO_CHILD {
            let node = self.node(at);
            let Some(level) = levels.peek() else { return node.value.iter().for_each(visit) };
            at = match (node.words.get(level), node.one) {
                (NO_CHILD, NO_CHILD) => return,
                (only, NO_CHILD) | (NO_CHILD, only) => only,
                _ => break,
            };
            levels.next();
        }
        self.match_all(&[at, GUARDED_ROOT][..1 + usize::from(has_second_root)], levels, &mut visit);
    }

    /// All live patterns advance together, a level at a time, so `#.#.#.x` never backtracks.
    fn match_all<'t, 'k>(&'t self, from: &[NodeId], levels: impl Iterator<Item = &'k [u8]>, visit: impl FnMut(&'t T)) {
        let (mut first, mut second) = (Active::new(), Active::new());
        let (mut active, mut next) = (&mut first, &mut second);
        from.iter().for_each(|id| self.activate(*id, active));
        for level in levels {
            let mut may_repeat = false;
            for &id in active.iter() {
                let node = self.node(id);
                if node.repeats {
                    may_repeat = true;
                    self.activate(id, next);
                }
                for child in [node.words.get(level), node.one] {
                    if child != NO_CHILD {
                        self.activate(child, next);
                    }
                }
            }
            if may_repeat && next.len() > 1 {
                next.sort_unstable();
                next.dedup();
            } else if next.is_empty() {
                return;
            }
            active.clear();
            (active, next) = (next, active);
        }
        active.iter().filter_map(|id| self.node(*id).value.as_ref()).for_each(visit);
    }

    /// A `#` also matches no level at all, so it becomes active with its parent.
    #[inline]
    fn activate(&self, id: NodeId, active: &mut Active) {
        active.push(id);
        let many = self.node(id).many;
        if many != NO_CHILD {
            active.push(many);
        }
    }
}

type Active = SmallVec<[NodeId; 16]>;
