//! Members' ids, names and seeds.

use anyhow::{Context, Result, ensure};

use super::CommandSettings;
use super::settings::whole;
use crate::experiment::MOST_MEMBERS;

/// By id, from 1. Scripts start members by id, and stored selections are lists of ids, so these
/// have to be probtest 3.5's.
const SEEDS: [u32; 120] = [
    1747400895, 904170287, 1711290173, 1821848873, 2143626467, 121613765, 1628145667, 923419695,
    993956645, 1662115869, 1638980805, 439228313, 2037313633, 1612994105, 92727749, 424192897,
    719760849, 1431770341, 2136385797, 1389519269, 434913165, 1423646869, 100708747, 271345577,
    2068153479, 541149953, 50617343, 638193075, 319908709, 1731632829, 2130688607, 240773417,
    1764813287, 879929457, 1546988207, 1490725055, 1840937969, 1218013953, 2080170279, 148621783,
    919008731, 1221799647, 1749971165, 1560372031, 747252683, 676033667, 1621633327, 1497119137,
    2115885181, 1242297785, 363171217, 2053416009, 1013429699, 2033063499, 1563880305, 1589110763,
    1336296177, 1063346831, 1797205509, 1095496547, 1575060003, 1367554031, 431355971, 1508132207,
    1637657087, 515649373, 422364193, 1538703743, 79882329, 432397679, 1182394403, 1528577837,
    1220880631, 1925252027, 1314078553, 1566834093, 885558705, 1924140919, 1258823033, 82991169,
    1584314487, 260835, 2036538429, 1153052697, 1713715307, 395560769, 664899507, 1509370143,
    1599809011, 707968779, 320966039, 1972680337, 385683763, 1766890739, 575387555, 74170891,
    165779983, 1679908877, 412023839, 301662023, 1678330057, 1202490409, 1031108553, 1308263985,
    818709965, 1600458057, 1019408175, 779538017, 1423487495, 490303711, 1979395757, 1959584257,
    819309853, 1387714505, 265874003, 2005158483, 2119985837, 121836503, 339724743, 736607237,
];

pub struct MemberId {
    pub id: usize,
    /// What stands for `{member_id}`.
    pub name: String,
}

impl MemberId {
    pub fn new(kind: &str, id: usize) -> Self {
        Self { id, name: if kind.is_empty() { id.to_string() } else { format!("{kind}_{id}") } }
    }

    pub fn seed(&self) -> Result<u32> {
        let seed = SEEDS.get(self.id.wrapping_sub(1)).copied();
        seed.with_context(|| format!("member {} has no seed; ids go from 1 to 120", self.id))
    }
}

pub fn ids(settings: &CommandSettings) -> Result<Vec<usize>> {
    let (flag, _) = settings.first_of(&["member-ids", "member-num"]).expect("it has a default");
    let listed = settings.list(flag)?;
    let mut ids: Vec<usize> = listed.iter().map(|id| whole(flag, id)).collect::<Result<_>>()?;
    ensure!(ids.iter().all(|&id| id <= MOST_MEMBERS), "--{flag} is limited to {MOST_MEMBERS}");
    if let ("member-num", &[count]) = (flag, &ids[..]) {
        ids = (1..=count).collect();
    }
    Ok(Vec::from_iter(indexmap::IndexSet::<_>::from_iter(ids)))
}

/// Each id of each type.
pub fn of(settings: &CommandSettings) -> Result<Vec<MemberId>> {
    let (ids, kinds) = (ids(settings)?, settings.text("member-type")?);
    let of_kind = |kind| ids.iter().map(move |&id| MemberId::new(str::trim(kind), id));
    Ok(kinds.split(',').flat_map(of_kind).collect())
}

/// `template` for the run called `name`.
pub fn fill(template: &str, name: &str) -> String {
    let kind = name.rsplit_once('_').map_or("", |(kind, _)| kind);
    template.replace("{member_id}", name).replace("{member_type}", kind)
}

/// Refuses a template that would give all runs one name.
pub fn distinct(flag: &str, template: String) -> Result<String> {
    ensure!(
        template.contains("{member_id}"),
        "--{flag} is '{template}' for every run; put {{member_id}} into it"
    );
    Ok(template)
}
