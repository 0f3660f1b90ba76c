//! The page of a check, as a real browser shows it.

mod browser;
mod common;
mod synthetic;

use base64::prelude::{BASE64_STANDARD, Engine};
use browser::Browser;
use common::{Ended, Scratch};
use serde_json::json;
use synthetic::{Case, LON, Run};

const EXPLAIN: &str = "explain --baseline baseline --reference ref --candidate";
const MARKUP: &str = "<img src=x.png>\"'&lt;";

fn three_fields(seed: u64) -> Run {
    let noisy = |_, pattern: f64, noise: f64| (2.0 + pattern) * (1.0 + 1e-14 * noise);
    Run::new(seed).with("wind", noisy).with("rain", noisy).edit(|run| run.units = MARKUP)
}

/// Too warm at level 1 from step 2 on.
fn warm() -> Run {
    three_fields(77)
        .change("temp", |at, old| if at.step >= 2 && at.level == 1 { old + 1e-6 } else { old })
}

#[test]
#[ignore = "needs Chromium; see make test-all"]
fn pages_show_the_verdict_and_where_it_comes_from() {
    let mut browser = Browser::start();
    let case = Case::derived(three_fields);
    a_failure_is_located(&case, &mut browser);
    shades_keep_their_order_in_grey(&mut browser);
    what_was_not_compared_is_on_top(&case, &mut browser);
    a_pass_flags_its_overrides(&case, &mut browser);
    the_cells_are_mapped(&case, &mut browser);
    many_variables_are_drawn_only_in_view(&mut browser);
}

fn a_failure_is_located(case: &Case, browser: &mut Browser) {
    case.check_with(warm(), "--html failed.html").exits(1);
    browser.open(&case.scratch.path("failed.html"), 1100);
    assert_eq!(browser.text("h1"), "FAIL 1 of 3 variables beyond 5 × spread");
    let crosses = "e => e.getAttribute('d').split('M').length - 1";
    assert_eq!(browser.ask(&format!("all('a.row .over').map({crosses})")), json!([3, 0, 0]));
    assert_eq!(browser.ask(&format!("all('#v0 .crosses').map({crosses})")), json!([3, 1]));

    // The crosses stand over the labels of step 2 and of level 1, and above the limit, which is above the band.
    let drawn = browser.ask(
        "all('#v0 figure').map(figure => {
            const box = name => figure.querySelector(name).getBBox(), cross = box('.crosses');
            const label = [...figure.querySelectorAll('.x text')].find(text => text.getAttribute('x') == cross.x + 3);
            return [label.textContent, cross.y < box('.limit').y && box('.limit').y < box('.band').y];
        })",
    );
    assert_eq!(drawn, json!([["2", true], ["1", true]]));
    // By the axis' own labels, the first cross is at 1e-6 or, relative to 300 K, at 3e-9.
    let read = browser.ask(
        "const figure = all('#v0 figure')[1], cross = figure.querySelector('.crosses').getBBox().y + 3;
         const [a, b] = [...figure.querySelectorAll('.y text')].map(text => [text.getAttribute('y') - 4, Math.log10(text.textContent)]);
         const relative = figure.textContent.includes('magnitude');
         a[1] + (cross - a[0]) * (b[1] - a[1]) / (b[0] - a[0]) + (relative ? Math.log10(300) : 0)",
    );
    assert!((read.as_f64().unwrap() + 6.0).abs() < 0.3, "{read}");

    assert_eq!(
        browser.ask("all('a.row')[0].click(); all(':target h3')[0].textContent.split(' ')[1]"),
        "temp"
    );
    assert!(
        browser
            .text("#v0")
            .contains("First over its limit at step 2 (0.2 days since 2024-01-01), level 1")
    );
    let provenance = browser.text("#provenance");
    assert!(
        provenance.contains("members 10: m1, m2") && provenance.contains("amplitude 1e-14"),
        "{provenance}"
    );
}

fn the_cells_are_mapped(case: &Case, browser: &mut Browser) {
    warm().put("temp", (2, 1, 9 * LON + 3), 0.0).write(&case.scratch, "hot/out.nc");
    case.scratch.probe(&format!("{EXPLAIN} hot --html cells.html")).exits(1);
    browser.open(&case.scratch.path("cells.html"), 400);
    assert!(browser.text("#cells dd.pattern").starts_with("temp differs on level 1"));
    assert!(browser.text("#cells figcaption").contains(MARKUP));
    assert_eq!(browser.ask("all('img, script').length"), 0);
    assert_eq!(browser.ask("document.documentElement.scrollWidth <= innerWidth"), true);
    // One level of three is off by 1e-6 K, which is from 1e-9 of 280 K.
    let row = "all('.histogram tr').find(row => row.textContent.startsWith('from 1e-9'))";
    let shares =
        browser.ask(&format!("[...{row}.querySelectorAll('td')].map(cell => cell.innerText)"));
    assert_eq!(shares, json!(["", "", "33", "33", "33"]));
}

/// The width and the pixels, from the top, of the map of the difference.
fn difference_map(page: &str) -> (usize, Vec<u8>) {
    let image = page.split("base64,").nth(2).unwrap().split('"').next().unwrap();
    let file = std::io::Cursor::new(BASE64_STANDARD.decode(image).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    (reader.next_frame(&mut pixels).unwrap().width as usize, pixels)
}

#[test]
fn a_large_field_makes_a_small_page_on_which_one_cell_still_shows() {
    let (scratch, [ny, nx]) = (Scratch::new(), [600, 960]);
    for (run, noise) in [("ref", 0.0), ("m1", 1e-14), ("m2", -2e-14), ("new", 0.0)] {
        let mut file = netcdf::create(scratch.path(&format!("{run}/out.nc"))).unwrap();
        file.add_dimension("lat", ny).unwrap();
        file.add_dimension("lon", nx).unwrap();
        let from_north = Vec::from_iter((0..ny).map(|y| 90.0 - 0.3 * y as f64));
        file.add_variable::<f64>("lat", &["lat"]).unwrap().put_values(&from_north, ..).unwrap();
        let rough = (0..ny * nx).map(|cell| (2.0 + (cell as f64).powi(2).sin()) * (1.0 + noise));
        let mut temp = Vec::from_iter(rough);
        temp[31 * nx + 901] += f64::from(run == "new");
        file.add_variable::<f64>("temp", &["lat", "lon"]).unwrap().put_values(&temp, ..).unwrap();
    }
    scratch.probe("tolerance --reference ref --members m1 m2 -o baseline").exits(0);
    scratch.probe(&format!("{EXPLAIN} new --html large.html")).exits(1);
    let page = scratch.read("large.html");
    assert!(page.len() < 100_000, "{}", page.len());
    let (width, pixels) = difference_map(&page);
    let marked = (0..pixels.len()).filter(|&at| pixels[at] != 0).map(|at| (at / width, at % width));
    // A pixel has 3 × 3 cells, and north is up.
    assert_eq!(Vec::from_iter(marked), [(10, 300)]);
    assert!(page.contains(r#"<circle cx="453.0" cy="22.0""#));
}

fn shades_keep_their_order_in_grey(browser: &mut Browser) {
    let greys = browser.ask(
        "all('.legend [class^=s]').map(shade => {
            const [r, g, b] = getComputedStyle(shade).fill.match(/\\d+/g);
            return 0.2126 * r + 0.7152 * g + 0.0722 * b;
        })",
    );
    let greys: Vec<f64> = serde_json::from_value(greys).unwrap();
    assert!(
        greys.len() == 7 && greys.is_sorted_by(|a, b| a - b > 12.0) && greys[3] - greys[4] > 50.0,
        "{greys:?}"
    );
}

fn what_was_not_compared_is_on_top(case: &Case, browser: &mut Browser) {
    let candidate = three_fields(77).put("temp", (3, 2, 5), f64::NAN).edit(|run| {
        let wind = run.fields.remove("wind").unwrap();
        run.fields.insert("snow", wind);
    });
    candidate.write(&case.scratch, "odd/out.nc");
    let flags = "check --baseline baseline --candidate odd --html odd.html --waive".split(' ');
    Ended::of(case.scratch.command(flags).arg(format!("rain={MARKUP}"))).exits(1);
    browser.open(&case.scratch.path("odd.html"), 400);
    let top = browser.text("#remarks");
    for words in [
        "wind is missing",
        "temp has 1 new NaN",
        "unchecked variable snow",
        &format!("waived rain: {MARKUP}"),
    ] {
        assert!(top.contains(words), "no '{words}' in {top}");
    }
    assert_eq!(browser.ask("all('img, script').length"), 0);
    assert_eq!(browser.ask("all('.status.pass').length"), 0);
    assert_eq!(browser.ask("document.documentElement.scrollWidth <= innerWidth"), true);

    case.scratch.path("empty/none");
    case.scratch.probe("check --baseline baseline --candidate empty --html empty.html").exits(1);
    browser.open(&case.scratch.path("empty.html"), 1100);
    assert_eq!(browser.text("h1"), "FAIL holds no model output");
}

fn a_pass_flags_its_overrides(case: &Case, browser: &mut Browser) {
    let experiment = "[model]\ncommand = 'true'\n[[check.override]]\nvariable = 'temp'\nabsolute = 1e-3\nreason = 'a new solver'\n";
    case.scratch.write("loose.toml", experiment);
    case.check_with(warm(), "loose.toml --html passed.html").exits(0);
    browser.open(&case.scratch.path("passed.html"), 1100);
    assert_eq!(
        browser.text("h1"),
        "PASS 3 variables within 5 × spread; 3 judged to the end, 0 blind"
    );
    assert!(browser.text("#remarks").contains("overridden temp: a new solver"));
    let flagged = "all('a.row').filter(row => row.textContent.includes('overridden')).map(row => row.firstChild.textContent)";
    assert_eq!(browser.ask(flagged), json!(["temp"]));
    assert_eq!(browser.ask("all('img, .status.fail').length"), 0);
}

fn many_variables_are_drawn_only_in_view(browser: &mut Browser) {
    let scratch = Scratch::new();
    for (run, change) in [("ref", 0.0), ("m1", 1e-14), ("m2", -2e-14), ("new", 1e-6)] {
        let mut file = netcdf::create_with(
            scratch.path(&format!("{run}/out.nc")),
            netcdf::Options::_64BIT_OFFSET,
        )
        .unwrap();
        for (dimension, len) in [("time", 40), ("lev", 4), ("ncells", 2)] {
            file.add_dimension(dimension, len).unwrap();
        }
        let names: Vec<_> = (0..500).map(|number| format!("tracer{number}")).collect();
        names.iter().for_each(|name| {
            drop(file.add_variable::<f64>(name, &["time", "lev", "ncells"]).unwrap())
        });
        file.enddef().unwrap();
        let values: Vec<_> =
            (0..320).map(|cell| f64::from(2 + cell % 7) * (1.0 + change)).collect();
        names
            .iter()
            .for_each(|name| file.variable_mut(name).unwrap().put_values(&values, ..).unwrap());
    }
    scratch.probe("tolerance --reference ref --members m1 m2 -o baseline").exits(0);
    scratch.probe("check --baseline baseline --candidate new --html many.html").exits(1);
    assert!(scratch.read("many.html").len() < 4_000_000);
    browser.open(&scratch.path("many.html"), 1100);
    assert_eq!(browser.ask("[all('a.row').length, all('figure').length]"), json!([500, 1000]));
    let laid_out = browser.ask("all('figure').filter(figure => figure.checkVisibility({contentVisibilityAuto: true})).length");
    let jump = "all('a.row')[400].click(); const top = all(':target')[0].getBoundingClientRect().top; Math.abs(top) < 100";
    assert_eq!(browser.ask(jump), true);
    assert!(laid_out.as_u64().unwrap() < 20, "{laid_out}");
}

#[test]
fn a_page_replaces_only_a_page_and_never_outlives_its_verdict() {
    let case = Case::derived(Run::new);
    for place in ["candidate/out.nc", "baseline/spread.csv", "baseline"] {
        case.check_with(Run::new(77), &format!("--html {place}")).exits(2).says("is not a page");
    }
    case.check_with(Run::new(77), "--html pages/check.html").exits(0);
    assert!(case.scratch.read("pages/check.html").contains("<title>PASS: candidate</title>"));
    case.scratch.write("candidate/out.nc", "CDF\x01");
    case.scratch
        .probe("check --baseline baseline --candidate candidate --html pages/check.html")
        .exits(2);
    assert!(!case.scratch.path("pages/check.html").exists());
}

#[test]
fn a_verdict_alone_is_enough_for_a_page() {
    let case = Case::derived(three_fields);
    warm().write(&case.scratch, "warm/out.nc");
    let baseline = probe::internal::read_baseline(&case.scratch.path("baseline")).unwrap();
    let table =
        probe::internal::load_table(&case.scratch.path("warm"), &baseline.reference.reading)
            .unwrap();
    let verdict = probe::internal::judge(&baseline, "warm", &table, &Default::default()).unwrap();
    let page = probe::internal::check_page(&verdict, None, &table, None).unwrap();
    assert_eq!(page.matches("<figure>").count(), 3);
    assert!(
        page.contains("First over its limit at step 2") && !page.contains("spread of the members")
    );
}
