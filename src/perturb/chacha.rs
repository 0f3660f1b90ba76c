//! The words of ChaCha8 (Bernstein, 2008), many blocks side by side.
//!
//! `rand_chacha` gives the same words, but has no code for AVX-512 or Arm's vectors, and then takes
//! longer than copying the file does.

use multiversion::multiversion;

/// How many 64-bit words a block has.
const WORDS: usize = 8;
/// How many blocks are made at once. They stay in the fastest cache.
const BLOCKS: usize = 128;

type State = [u32; 16];

/// Fills `words` with the stream of this key, from its word number `first` on.
pub(super) fn fill(key: [u64; 4], first: usize, words: &mut [u64]) {
    let mut start = [0; 16];
    start[..4].copy_from_slice(&bytemuck::cast::<_, [u32; 4]>(*b"expand 32-byte k"));
    start[4..12].copy_from_slice(&bytemuck::cast::<_, [u32; 8]>(key));
    let (head, rest) = words.split_at_mut((first.next_multiple_of(WORDS) - first).min(words.len()));
    let (whole, tail) = rest.as_chunks_mut();
    let mut number = first.div_ceil(WORDS);
    fill_part(start, first, head);
    for blocks in whole.chunks_mut(BLOCKS) {
        fill_blocks(start, number, blocks);
        number += blocks.len();
    }
    fill_part(start, number * WORDS, tail);
}

/// For words that lie within one block.
fn fill_part(start: State, first: usize, words: &mut [u64]) {
    if !words.is_empty() {
        let all: [u64; WORDS] = bytemuck::cast(block(start, first / WORDS));
        words.copy_from_slice(&all[first % WORDS..][..words.len()]);
    }
}

/// The first loop stores by column, so that the compiler gives each lane of a vector one block.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
fn fill_blocks(start: State, first: usize, blocks: &mut [[u64; WORDS]]) {
    let (mut columns, len) = ([[0; BLOCKS]; 16], blocks.len().min(BLOCKS));
    for lane in 0..len {
        for (column, half) in columns.iter_mut().zip(block(start, first + lane)) {
            column[lane] = half;
        }
    }
    for (lane, words) in blocks[..len].iter_mut().enumerate() {
        for (word, [low, high]) in words.iter_mut().zip(columns.as_chunks().0) {
            *word = u64::from(low[lane]) | u64::from(high[lane]) << 32;
        }
    }
}

#[inline(always)]
fn block(mut start: State, number: usize) -> State {
    (start[12], start[13]) = (number as u32, (number as u64 >> 32) as u32);
    let mixed = two_rounds(two_rounds(two_rounds(two_rounds(start))));
    for (half, mixed) in start.iter_mut().zip(mixed) {
        *half = half.wrapping_add(mixed);
    }
    start
}

#[inline(always)]
fn two_rounds(mut x: State) -> State {
    for at in 0..4 {
        quarter_round(&mut x, [at, 4 + at, 8 + at, 12 + at]);
    }
    for at in 0..4 {
        quarter_round(&mut x, [at, 4 + (at + 1) % 4, 8 + (at + 2) % 4, 12 + (at + 3) % 4]);
    }
    x
}

#[inline(always)]
fn quarter_round(x: &mut State, [a, b, c, d]: [usize; 4]) {
    for (first, second) in [(16, 12), (8, 7)] {
        x[a] = x[a].wrapping_add(x[b]);
        x[d] = (x[d] ^ x[a]).rotate_left(first);
        x[c] = x[c].wrapping_add(x[d]);
        x[b] = (x[b] ^ x[c]).rotate_left(second);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn any_run_of_words_is_that_of_rand_chacha() {
        let key = [7, u64::MAX - 3, 0, 1 << 40];
        // The last start is just before the block's number outgrows 32 bits.
        for first in [0, 1, 7, 8, 1021, (8 << 32) - 13] {
            for len in [0, 1, 3, 8, 9, 1024, 2061] {
                let mut theirs = ChaCha8Rng::from_seed(bytemuck::cast(key));
                theirs.set_word_pos(2 * first as u128);
                let mut ours = vec![0; len];
                super::fill(key, first, &mut ours);
                assert!(ours.iter().all(|&word| word == theirs.next_u64()), "{len} from {first}");
            }
        }
    }
}
