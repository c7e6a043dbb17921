//! The numbers of blocks and ops, with spans of them and tables keyed by them.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::{Add, AddAssign, Index, IndexMut, RangeFrom, RangeTo, Sub, SubAssign};
use core::slice;
use cranelift_entity::{EntityRef, entity_impl};

/// An entity whose number is its place in an order. The difference of two is their distance.
pub(crate) trait Position:
    EntityRef + Ord + Add<usize, Output = Self> + Sub<usize, Output = Self>
{
}

macro_rules! position {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $first:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);
        entity_impl!($name, $prefix);

        impl Position for $name {}

        impl $name {
            pub(crate) const $first: Self = Self(0);
            /// Later than all others. It is the reserved value, so no `PackedOption` can hold it.
            pub(crate) const NEVER: Self = Self(u32::MAX);

            /// From this one up to `end`, without that.
            #[inline]
            pub(crate) fn until(self, end: Self) -> Span<Self> {
                Span { start: self, end }
            }

            /// From this one up to `last`, with that.
            #[inline]
            pub(crate) fn through(self, last: Self) -> Span<Self> {
                self.until(last + 1)
            }
        }

        impl Add<usize> for $name {
            type Output = Self;

            #[inline]
            fn add(self, count: usize) -> Self {
                Self(self.0 + count as u32)
            }
        }

        impl Sub<usize> for $name {
            type Output = Self;

            #[inline]
            fn sub(self, count: usize) -> Self {
                Self(self.0 - count as u32)
            }
        }

        impl Sub for $name {
            type Output = usize;

            #[inline]
            fn sub(self, earlier: Self) -> usize {
                (self.0 - earlier.0) as usize
            }
        }

        impl AddAssign<usize> for $name {
            #[inline]
            fn add_assign(&mut self, count: usize) {
                *self = *self + count;
            }
        }

        impl SubAssign<usize> for $name {
            #[inline]
            fn sub_assign(&mut self, count: usize) {
                *self = *self - count;
            }
        }
    };
}

position! {
    /// A reachable block's position in reverse postorder. Only a cycle leads to a lower number.
    Node, "node", ENTRY
}

position! {
    /// An op's position in the scan.
    OpIndex, "op", FIRST
}

/// The positions from `start` up to `end`, without that. It is empty unless `start` is earlier.
#[derive(Clone, Debug, Default)]
pub(crate) struct Span<T> {
    pub(crate) start: T,
    pub(crate) end: T,
}

impl<T: Position> Span<T> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub(crate) fn contains(&self, position: T) -> bool {
        self.start <= position && position < self.end
    }
}

impl<T: Position> Iterator for Span<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let first = self.start;
        (first < self.end).then(|| {
            self.start = first + 1;
            first
        })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.end.index().saturating_sub(self.start.index());
        (len, Some(len))
    }
}

impl<T: Position> DoubleEndedIterator for Span<T> {
    #[inline]
    fn next_back(&mut self) -> Option<T> {
        (self.start < self.end).then(|| {
            self.end = self.end - 1;
            self.end
        })
    }
}

impl<T: Position> ExactSizeIterator for Span<T> {}

/// A `Vec` that only a `K`, or a span of them, can index.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Table<K, V>(Vec<V>, PhantomData<K>);

impl<K: Position, V> Table<K, V> {
    /// Empties it, and makes room for `expected` entries.
    #[inline]
    pub(crate) fn restart(&mut self, expected: usize) {
        super::restart(&mut self.0, expected);
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(crate) fn push(&mut self, value: V) {
        self.0.push(value);
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn get(&self, key: K) -> Option<&V> {
        self.0.get(key.index())
    }

    /// The key after the last.
    #[inline]
    pub(crate) fn next_key(&self) -> K {
        K::new(self.len())
    }

    #[inline]
    pub(crate) fn keys(&self) -> Span<K> {
        Span { start: K::new(0), end: self.next_key() }
    }

    #[inline]
    pub(crate) fn iter(&self) -> slice::Iter<'_, V> {
        self.0.iter()
    }

    #[inline]
    pub(crate) fn iter_mut(&mut self) -> slice::IterMut<'_, V> {
        self.0.iter_mut()
    }

    /// Each value with its key.
    #[inline]
    pub(crate) fn keyed(&self) -> impl DoubleEndedIterator<Item = (K, &V)> {
        self.iter().enumerate().map(|(index, value)| (K::new(index), value))
    }

    #[inline]
    pub(crate) fn reverse(&mut self) {
        self.0.reverse();
    }
}

impl<K: Position, V: Clone> Table<K, V> {
    /// Makes it `len` copies of `value`, keeping its allocation.
    #[inline]
    pub(crate) fn reset(&mut self, len: usize, value: V) {
        super::reset(&mut self.0, len, value);
    }

    #[inline]
    pub(crate) fn resize(&mut self, len: usize, value: V) {
        self.0.resize(len, value);
    }
}

impl<K, V> Default for Table<K, V> {
    #[inline]
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<K, V> From<Vec<V>> for Table<K, V> {
    #[inline]
    fn from(values: Vec<V>) -> Self {
        Self(values, PhantomData)
    }
}

impl<K, V> FromIterator<V> for Table<K, V> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = V>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<K, V> Extend<V> for Table<K, V> {
    #[inline]
    fn extend<I: IntoIterator<Item = V>>(&mut self, values: I) {
        self.0.extend(values);
    }
}

impl<'a, K, V> IntoIterator for &'a Table<K, V> {
    type Item = &'a V;
    type IntoIter = slice::Iter<'a, V>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

macro_rules! index_by {
    ($key:ident: $ty:ty => $output:ty, $index:expr) => {
        impl<K: Position, V> Index<$ty> for Table<K, V> {
            type Output = $output;

            #[inline]
            #[track_caller]
            fn index(&self, $key: $ty) -> &$output {
                &self.0[$index]
            }
        }

        impl<K: Position, V> IndexMut<$ty> for Table<K, V> {
            #[inline]
            #[track_caller]
            fn index_mut(&mut self, $key: $ty) -> &mut $output {
                &mut self.0[$index]
            }
        }
    };
}

index_by!(key: K => V, key.index());
index_by!(keys: Span<K> => [V], keys.start.index()..keys.end.index());
index_by!(keys: RangeFrom<K> => [V], keys.start.index()..);
index_by!(keys: RangeTo<K> => [V], ..keys.end.index());
