//! Random namelists and edits: gfortran reads the new value, and all others as before.

mod common;

use std::fmt::Write;

use probe::internal::Namelist;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CASES: usize = 2000;

/// Prints the status and all values for each file. Values that were not read are 0.
const READER: &str = "
type pair; integer :: a = 0, b(3) = 0; end type
integer :: k, q(12), m(2, 3); type(pair) :: t(2); character(20) :: file
namelist /g/ k, q, m, t
do number = 0, huge(0) - 1
  k = 0; q = 0; m = 0; t = pair()
  write(file, '(i0)') number
  open(1, file=file, status='old', iostat=io); if (io /= 0) exit
  read(1, g, iostat=io); close(1)
  print '(*(i0, 1x))', io, k, q, m, t
end do
end";

/// A key, and the places in the reader's line that its values go to.
const KEYS: [(&str, &[usize]); 17] = [
    ("k", &[1]),
    ("q", &[2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]),
    ("q(1)", &[2, 3, 4, 5]),
    ("Q( 2 )", &[3, 4, 5, 6]),
    ("q(03)", &[4, 5, 6]),
    ("q(3)", &[4, 5, 6]),
    ("q(2:4)", &[3, 4, 5]),
    ("q(1:5:2)", &[2, 4, 6]),
    ("m", &[14, 15, 16, 17, 18, 19]),
    ("m(1,1)", &[14, 15, 16]),
    ("m(2,1)", &[15]),
    ("m(:,2)", &[16, 17]),
    ("t", &[20, 21, 22, 23, 24, 25, 26, 27]),
    ("t(2)%a", &[24]),
    ("t(1)%b", &[21, 22, 23]),
    ("t(1)%b(1)", &[21, 22, 23]),
    ("t(1)%b(2)", &[22, 23]),
];

struct Case {
    text: String,
    key: &'static str,
    places: &'static [usize],
    values: Vec<i64>,
    /// Whether the text assigns to the key.
    has_key: bool,
}

impl Case {
    fn random(random: &mut ChaCha8Rng) -> Self {
        let variable = *["q", "q", "m", "t", "k"].choose(random).unwrap();
        let keys = KEYS.iter().filter(|(key, _)| {
            key.to_lowercase().starts_with([variable.chars().next().unwrap(), 'k'])
        });
        let keys: Vec<_> = keys.copied().collect();
        let (key, places) = *keys.choose(random).unwrap();
        let (mut text, mut has_key) = ("&g\n".to_owned(), false);
        for _ in 0..random.random_range(1..5) {
            let (other, room) = *keys.choose(random).unwrap();
            has_key |= other == key;
            write!(text, "{other} = {}", list(random, room.len())).unwrap();
        }
        let values = (0..random.random_range(1..=places.len().min(3))).map(|n| 100 + n as i64);
        Self { text: text + "\n/\n", key, places, values: values.collect(), has_key }
    }

    /// A key for a whole array or a section gives up the rest of its old list.
    fn may_change(&self, place: usize) -> bool {
        let is_list = !self.key.ends_with(')') || self.key.contains(':');
        is_list && self.has_key && self.places.contains(&place)
    }
}

/// Up to `room` values, with repeat counts, null values and comments.
fn list(random: &mut ChaCha8Rng, room: usize) -> String {
    let mut text = (*["", "", "", "", "\n", "! c\n"].choose(random).unwrap()).to_owned();
    let mut left = random.random_range(0..=room.min(5));
    while left > 0 {
        let (value, count) = (random.random_range(1..100), random.random_range(1..=left));
        let (item, count) = match random.random_range(0..8) {
            0 => (format!("{count}*{value}"), count),
            1 => (format!("{count}*"), count),
            2 => (",".to_owned(), 1),
            _ => (value.to_string(), 1),
        };
        text += &item;
        if item != "," {
            text +=
                [", ", ",", " ", "\n", ",\n", " ! c\n", ", ! c\n", "\n,"].choose(random).unwrap();
        }
        left -= count;
    }
    text
}

#[test]
fn an_edit_changes_what_it_names_and_nothing_else() {
    let (scratch, mut random) = (common::Scratch::new(), ChaCha8Rng::seed_from_u64(1));
    let mut edited = Vec::new();
    for _ in 0..CASES {
        let case = Case::random(&mut random);
        let mut namelist = Namelist::parse(&case.text).unwrap();
        let value = Vec::from_iter(case.values.iter().map(i64::to_string)).join(", ");
        match namelist.add(case.key, &value) {
            Ok(()) => {
                scratch.write(&(2 * edited.len()).to_string(), &case.text);
                scratch.write(&(2 * edited.len() + 1).to_string(), namelist.bytes());
                edited.push((case, namelist.text()));
            }
            Err(error) => assert!(error.to_string().contains("in parts"), "{error}: {}", case.text),
        }
    }
    scratch.write("reader.f90", READER);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "gfortran reader.f90 && ./a.out"]).current_dir(scratch.root());
    let printed = common::Ended::of(&mut shell).exits(0).stdout;
    let numbers = |line: &str| line.split_whitespace().map(|n| n.parse().unwrap()).collect();
    let read: Vec<Vec<i64>> = printed.lines().map(numbers).collect();
    assert_eq!(read.len(), 2 * edited.len());

    let valid: Vec<_> =
        edited.iter().zip(read.chunks(2)).filter(|(_, read)| read[0][0] == 0).collect();
    assert!(valid.len() > CASES / 2, "gfortran reads only {} of the originals", valid.len());
    let mut wrong = String::new();
    for ((case, text), read) in valid {
        let (mut expected, found) = (read[0].clone(), &read[1]);
        for place in (0..expected.len()).filter(|&place| case.may_change(place)) {
            expected[place] = found[place];
        }
        case.places.iter().zip(&case.values).for_each(|(&place, &value)| expected[place] = value);
        if expected != *found {
            writeln!(wrong, "{:?} became {text:?}: {found:?}, not {expected:?}", case.text)
                .unwrap();
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
