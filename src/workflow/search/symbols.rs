//! Taking single functions from an object file, as LLNL's FLiT does.
//!
//! Both versions of the object are linked. Each symbol is made weak in one of them, so the linker
//! takes it from the other. That is one byte in an ELF file's table of symbols.

use std::collections::BTreeMap;

use object::elf::{SHT_SYMTAB, STB_WEAK};
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags};

/// The global functions and variables that an object defines, each with the place of its binding
/// in the file. It is empty for all but ELF files with machine code.
pub(super) fn defined(bytes: &[u8]) -> BTreeMap<String, usize> {
    let Ok(file) = object::File::parse(bytes) else { return BTreeMap::new() };
    let table = file.sections().find(|section| {
        matches!(section.flags(), SectionFlags::Elf { sh_type, .. } if sh_type == SHT_SYMTAB)
    });
    let Some((start, _)) = table.and_then(|table| table.file_range()) else {
        return BTreeMap::new();
    };
    // The size of Elf64_Sym or Elf32_Sym, and where st_info lies in it.
    let (size, info) = if file.is_64() { (24, 4) } else { (16, 12) };
    let strong = file.symbols().filter(|own| own.is_global() && !own.is_weak());
    let own = strong.filter(|symbol| symbol.section_index().is_some());
    own.filter_map(|symbol| {
        Some((symbol.name().ok()?.to_owned(), start as usize + symbol.index().0 * size + info))
    })
    .collect()
}

/// The object with these symbols made weak.
pub(super) fn weakened(mut bytes: Vec<u8>, weak: &[String]) -> Vec<u8> {
    for (_, place) in defined(&bytes).into_iter().filter(|(name, _)| weak.contains(name)) {
        // The binding is the upper half, and the type the lower.
        bytes[place] = STB_WEAK.0 << 4 | bytes[place] & 0xf;
    }
    bytes
}
