//! Text tables, YUPRTEST and Fortran records.

mod common;

use common::Scratch;
use probe::internal::{
    Dataset, Encoding, Number, Region, Scalar, is_text, is_text_file, is_unformatted, is_yuprtest,
    open_text, open_unformatted, open_unformatted_as, open_yuprtest,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const YUPRTEST: &str = "\
#    Experiment:    Model
#    var    nt  lev     min imin jmin     max imax jmax    mean
       T     0    2  2.500E+02   1   1  3.000E+02   2   2  2.800E+02
       T     0    1  2.000E+02   1   1  2.200E+02   2   2  2.100E+02
      QV     0    1  1.000-103   1   1  1.000D-03   2   2  5.000E-04
       T    10    1  2.010E+02   1   1   Infinity   2   2        NaN
       T    10    2  2.510E+02   1   1  3.010E+02   2   2  2.810E+02
";

fn values<T: Number>(dataset: &Dataset, name: &str) -> Vec<T> {
    let at = dataset.position(name).unwrap_or_else(|| panic!("{:?}", dataset.variables));
    let region = Region::whole(&dataset.variables[at].shape());
    let mut values = vec![T::DEFAULT_FILL; region.cells()];
    dataset.open().unwrap().read(at, &region, bytemuck::cast_slice_mut(&mut values)).unwrap();
    values
}

fn table(content: &str) -> anyhow::Result<Dataset> {
    open_text(&Scratch::new().write("table.txt", content))
}

/// Each column as `name=[values]`.
fn listed(content: &str) -> String {
    assert!(is_text(content.as_bytes()), "{content}");
    let dataset = table(content).unwrap_or_else(|error| panic!("{content}: {error:#}"));
    let numeric = dataset.variables.iter().filter(|variable| variable.scalar == Scalar::F64);
    let column = |name: &str| format!("{name}={:?}", values::<f64>(&dataset, name));
    numeric.map(|variable| column(&variable.name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for content in [
        "step energy\n1 0.5\n2 -0.001\n",
        "step energy\n1 0.5\n2 -0.001",
        "step energy\r1 0.5\r2 -0.001\r",
        "\u{feff}step,energy\r\n1,0.5\r\n\r\n2,-1e-3\r\n,\r\n",
        "\"step\", \"energy\",\n\"1\", \"0.5\",\n2, -0.001,\n",
        "sep=;\nstep;energy\n1;0,5\n2;-1,0E-03\n",
        "step\tenergy\n1\t0.5\n2\t-0.001\n",
        "step\tenergy\n1\t\t0.5\n2\t-0.001\n",
        "Budget of run 12 in 2024\n\n step  energy [J m-2]\n ----  ------\n 1  5.0D-01\n 2 -1.0d-3\n",
        "*** Budget ***\nstep energy\n[1] [J]\n1 .5\nstep energy\n! restarted\n2 -.001\n",
        "Budget,\nstep,energy\n1,0.5\n2,-0.001\n",
        "# made on day 3\n# step energy\n1 +0.5\n2 -0.001\n",
        "step,date,energy\n1,2024-01-01 00:00,0.5\n2,2024-01-02 00:00,-0.001\n",
    ] {
        assert_eq!(listed(content), "step=[1.0, 2.0] energy=[0.5, -0.001]", "{content}");
    }
}

#[test]
fn results_above_a_table_are_found_among_brackets_and_units() {
    let content =
        "v1.5b at 12:30:45.5 drift:1.5e-12 (T=288.5) mass 5.1E+3kg\na b\n1.5 2.5\n3.5 4.5\n";
    assert_eq!(listed(content), "a=[1.5, 3.5] b=[2.5, 4.5] above_table=[1.5e-12, 288.5, 5100.0]");
}

#[test]
fn fortran_numbers_and_non_finite_values_are_values() {
    assert_eq!(
        listed("NaN -Infinity\n1.0-103 0.25+101\n+Inf NaNQ\n"),
        "column1=[NaN, 1e-103, inf] column2=[-inf, 2.5e100, NaN]"
    );
    assert_eq!(listed("a,a\n1,\n2,3\n"), "a=[1.0, 2.0] a#2=[9.969209968386869e36, 3.0]");
    let words = |content| values::<u32>(&table(content).unwrap(), "site");
    assert_ne!(words("site,t\nBern,1\nBasel,2\n"), words("site,t\nBasel,1\nBern,2\n"));
}

#[test]
fn a_flawed_row_is_an_error_that_names_its_line() {
    for (content, cause) in [
        ("a b\n1 2.0\n2 ****\n", "line 3: '****' stands for a number that did not fit"),
        ("a b\n**** ****\n2 1.0\n", "line 2: '****'"),
        ("a b\n1 2.0****\n2 1.0\n", "line 2: '2.0****'"),
        ("a b c\n1 2.0-3.0\n2 1.0-2.0\n", "line 2: '2.0-3.0' in column 2"),
        ("a b c\n1 2.0 3.0\n2 1.0\n", "line 3 has 2 columns"),
        ("a b\n1 2.0\n2 1.0 7\n", "line 3 has 3 columns"),
        ("a b\n1 2.0\nSTOP here\n", "line 3: 'STOP' in column 1"),
        ("a b c\n0.5 oops oops\n1 2 3\n", "line 2 mixes numbers and text"),
        ("a,b\n1,oops\n2,3\n", "column 2 has text in line 2 but a number in line 3"),
        ("1,5 2,5\n3,5 4,5\n", "line 1: '5 2'"),
        ("a;b\n1,5;2\n1.5;2\n", "line 3: '1.5'"),
        ("  1  1.25\n  2  1.25\n  3  1.2", "line 3 is cut short"),
        ("a b\n", "no row of numbers"),
    ] {
        let error = format!("{:#}", table(content).err().unwrap_or_else(|| panic!("{content}")));
        assert!(error.contains(cause) && error.contains("table.txt"), "{error}");
    }
}

/// The threads take blocks of 128 kB, so these tables have about ten.
#[test]
fn a_row_has_the_same_value_or_fault_in_any_block() {
    const ROWS: usize = 3000;
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let row = |at: usize, cell: &str| format!(" {at:>400}.5 {cell:>5}\r\n");
    let with = |odd: usize, cell: &str, others: &str| {
        let rows = (0..ROWS).map(|at| row(at, if at == odd { cell } else { others }));
        format!("a b\r\n{}", String::from_iter(rows))
    };
    let error = |content: &str| format!("{:#}", table(content).err().unwrap());
    for at in (0..6).map(|_| random.random_range(1..ROWS)).chain([ROWS - 1]) {
        let line = at + 2;
        let read = table(&with(at, "0.25", "NA")).unwrap();
        assert_eq!(values::<f64>(&read, "a"), Vec::from_iter((0..ROWS).map(|at| at as f64 + 0.5)));
        let present = values::<f64>(&read, "b").iter().position(|value| *value < 1.0);
        assert_eq!(present, Some(at));
        assert!(error(&with(at, "oops", "1.0")).contains(&format!("line {line}: 'oops'")));
        assert!(error(&with(at, "", "1.0")).contains(&format!("line {line} has 1 columns")));
        let late_words = table(&with(at, "word", "NA")).unwrap();
        let words = values::<u32>(&late_words, "b");
        assert_eq!((words.len(), words.iter().position(|word| *word != 0)), (ROWS, Some(at)));
    }
    let whole = with(0, "1.25", "1.25");
    assert!(error(&whole[..whole.len() - 3]).contains("line 3001 is cut short"));
    let ragged = with(1700, "1.2500", "1.25");
    assert!(table(&ragged[..ragged.len() - 3]).is_ok());
}

#[test]
fn the_resolution_is_the_formats_not_the_shortest_numbers() {
    let resolutions = |content: &str| {
        let Encoding::Text(steps) = table(content).unwrap().variables.remove(0).encoding else {
            panic!("{content}")
        };
        steps.iter().map(|step| format!("{step:.0e}")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(resolutions("1.250\n120.125\n0.000\n"), "1e-3 1e-3 1e-3");
    assert_eq!(resolutions("1.250E+02\n1.234E-10\n0.000E+00\n"), "1e-1 1e-13 0e0");
    assert_eq!(resolutions("0.0000E+00\n0.0000E+00\n"), "0e0 0e0");
    assert_eq!(resolutions("0\n1.5\n1.23456789012\n2\n"), "0e0 1e-11 1e-11 1e-11");
    assert_eq!(resolutions("1.5 1.23456789012\n0.0 1\n"), "1e-11 0e0");
    assert_eq!(resolutions("1.5\n2.5\n"), "1e-5 1e-5");
    assert_eq!(resolutions("3\n4\n"), "0e0 0e0");
    assert_eq!(resolutions("1.00000000000000000000E+00\n"), "2e-16");
}

#[test]
fn logs_and_namelists_are_not_tables() {
    for content in [
        "&run\n dt = 60\n levels = 1, 2, 3\n n = 4\n/\n",
        "starting\n step 1 of 10, time 0.5\n step 2 of 10, time 1.0\ndone\n",
        "1 2\n\0\0\0\n",
        "",
    ] {
        assert!(!is_text(content.as_bytes()), "{content}");
    }
}

#[test]
fn yuprtest_gives_mean_min_and_max_by_step_and_level() {
    let scratch = Scratch::new();
    let open = |content: &str| open_yuprtest(&scratch.write("YUPRTEST", content));
    assert!(is_yuprtest(YUPRTEST.as_bytes()));
    let dataset = open(&YUPRTEST.replace('\n', "\r\n")).unwrap();
    assert_eq!(values::<f64>(&dataset, "nt"), [0.0, 10.0]);
    assert_eq!(
        format!("{:?}", values::<f64>(&dataset, "T")),
        "[210.0, 200.0, 220.0, 280.0, 250.0, 300.0, NaN, 201.0, inf, 281.0, 251.0, 301.0]"
    );
    assert_eq!(values::<f64>(&dataset, "QV")[..4], [5e-4, 1e-103, 1e-3, f64::DEFAULT_FILL]);
    assert_eq!(dataset.variables.last().unwrap().encoding, Encoding::Summary(vec![0.1; 4]));
    for (content, cause) in [
        (&YUPRTEST[..YUPRTEST.len() - 5], "line 7 is cut short"),
        (&YUPRTEST.replace("2.800E+02", "*********"), "line 3: '*********'"),
        (&YUPRTEST.replace("10    2", "10    1"), "line 7 repeats step 10"),
    ] {
        let error = format!("{:#}", open(content).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn records_read_alike_in_every_layout_that_gfortran_writes() {
    let scratch = Scratch::new();
    let program = "open(1, file='dump', form='unformatted'); write(1) 'abc'; write(1)\n\
                   write(1) [(dble(i), i = 1, 9)]; end\n";
    scratch.write("dump.f90", program);
    for flag in ["-O0", "-fconvert=big-endian", "-frecord-marker=8", "-fmax-subrecord-length=20"] {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("gfortran {flag} dump.f90 && ./a.out")]);
        common::Ended::of(shell.current_dir(scratch.root())).exits(0);
        assert!(is_unformatted(&scratch.path("dump")));
        let dataset = open_unformatted_as(&scratch.path("dump"), Scalar::F64).unwrap();
        assert_eq!(values::<u8>(&dataset, "record1"), b"abc");
        assert_eq!(values::<f64>(&dataset, "record3"), (1..=9).map(f64::from).collect::<Vec<_>>());
        let bytes = std::fs::read(scratch.path("dump")).unwrap();
        for lost in 1..72 {
            let cut = open_unformatted(&scratch.write("cut", &bytes[..bytes.len() - lost]));
            assert!(format!("{:#}", cut.err().unwrap()).contains("record 3 is cut short"));
        }
    }
    assert!(!is_unformatted(&scratch.path("dump.f90")));
    assert!(!is_unformatted(&scratch.write("zeros", [0; 400])));
}

#[test]
fn cut_and_mutated_text_is_read_or_refused() {
    let scratch = Scratch::new();
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let csv = "Title\ntime [s],\"e (J)\",site\n1,1.5e-3,Bern\n2,NaN,Chur\n3,,Sion\n";
    let alphabet: Vec<char> = "\n\r\t ,;\"#*.-+eD09[(]é\u{2212}".chars().collect();
    let mut read = 0;
    for round in 0..4000 {
        let mut content: Vec<char> = [csv, YUPRTEST][round % 2].chars().collect();
        for _ in 0..random.random_range(1..5) {
            let at = random.random_range(0..content.len());
            content[at] = alphabet[random.random_range(0..alphabet.len())];
        }
        content.truncate(random.random_range(0..3 * content.len()));
        let content = String::from_iter(content);
        is_text(content.as_bytes());
        let path = scratch.write("mutant", content);
        for dataset in [open_text(&path), open_yuprtest(&path)].into_iter().flatten() {
            for variable in dataset.variables.iter().filter(|v| v.scalar == Scalar::F64) {
                read += values::<f64>(&dataset, &variable.name).len();
            }
        }
    }
    assert!(read > 1000);
}

#[test]
fn a_very_wide_or_much_commented_table_is_recognised() {
    let scratch = Scratch::new();
    let names: String = (0..900).map(|column| format!("tracer{column} ")).collect();
    for content in [format!("{names}\n{}\n", "1.5 ".repeat(900)), "# note\n".repeat(900) + "1 2\n"]
    {
        let path = scratch.write("table.txt", &content);
        assert!(is_text_file(&path, &content.as_bytes()[..4096]));
        assert!(open_text(&path).is_ok());
    }
}

#[test]
fn a_check_allows_the_last_digit_and_no_more() {
    let scratch = Scratch::new();
    let table =
        |energy: &str, drift: &str| format!("step energy drift\n1 1.250 0\n2 {energy} {drift}\n");
    scratch.write("ref/budget.txt", table("1.250", "1.5"));
    scratch.write("m1/budget.txt", table("1.250", "1.5000000000001"));
    scratch
        .write("ref/YUPRTEST", YUPRTEST.replace("Infinity", "3.0E+02").replace("NaN", "2.5E+02"));
    let summary = scratch.read("ref/YUPRTEST");
    scratch.write("m1/YUPRTEST", summary.replace("5.000E-04", "5.001E-04"));
    let derive = |file: &str| {
        let runs = format!("--reference ref/{file} --members m1/{file}");
        scratch.probe(&format!("tolerance {runs} --amplitude 1e-14 -o {file}.base")).exits(0);
    };
    derive("budget.txt");
    derive("YUPRTEST");
    for (file, content, status) in [
        ("budget.txt", table("1.251", "1.5"), 0),
        ("budget.txt", table("1.270", "1.5"), 1),
        ("budget.txt", table("1.250", "1.501"), 1),
        ("budget.txt", table("NaN", "1.5"), 1),
        ("budget.txt", table("*****", "1.5"), 2),
        ("YUPRTEST", summary.replace("2.810E+02", "2.811E+02"), 0),
        ("YUPRTEST", summary.replace("2.810E+02", "2.850E+02"), 1),
        ("YUPRTEST", summary.replace("2.810E+02", "NaN"), 1),
        ("YUPRTEST", summary.replace("       T    10    2", "#"), 1),
    ] {
        scratch.write(file, &content);
        let ended =
            scratch.probe(&format!("check --baseline {file}.base --candidate {file} --factor 5"));
        assert_eq!(ended.status, status, "{content}{ended:?}");
    }
}

/// Its last column is a timer.
fn long_table(rows: usize, factor: impl Fn(usize) -> f64, clock: usize) -> String {
    let row = |at| {
        format!("{at},Bern,{:.16e},{}.5\n", (2.0 + at as f64 / 9e4) * factor(at), clock + at % 7)
    };
    "step,site,energy,seconds\n".to_owned() + &String::from_iter((0..rows).map(row))
}

#[test]
fn a_long_table_has_few_steps_and_still_shows_one_wrong_row() {
    let scratch = Scratch::new();
    for (run, by, clock) in [("ref", 0.0, 1), ("twin", 0.0, 2), ("m1", 1e-14, 4), ("m2", -1e-14, 8)]
    {
        scratch.write(&format!("{run}/t.csv"), long_table(50_001, |_| 1.0 + by, clock));
    }
    let dataset = open_text(&scratch.path("ref/t.csv")).unwrap();
    assert_eq!(dataset.variables[0].shape(), [782, 64]);
    assert!(
        values::<f64>(&dataset, "step")[..50_001].iter().copied().eq((0..50_001).map(f64::from))
    );
    scratch.probe("tolerance --reference ref --twin twin --members m1 m2 -o base").exits(0);
    for (rows, wrong, status) in [(50_001, usize::MAX, 0), (50_001, 31_234, 1), (50_002, 50_000, 1)]
    {
        let factor = |at| if at == wrong { 1.0 + 1e-10 } else { 1.0 + 1e-15 };
        scratch.write("new/t.csv", long_table(rows, factor, 900));
        scratch.probe("check --baseline base --candidate new").exits(status);
    }
    scratch.probe("stats ref --time step").exits(0).says("50001");
    let flawed = scratch.read("ref/t.csv").replace("\n49998,Bern", "\n49998,Bern,1");
    assert!(format!("{:#}", table(&flawed).err().unwrap()).contains("line 50000 has 5 columns"));
}

#[test]
fn any_column_can_be_named_as_the_time() {
    let scratch = Scratch::new();
    for name in ["time", "t"] {
        let rows = ["7,0.5,1.25\n", "8,1.0,1.50\n", "9,1.5,1.75\n"];
        scratch.write("a/out.csv", format!("step,{name},mass\n{}", rows.concat()));
        scratch.write("b/out.csv", format!("step,{name},mass\n{}{}", rows[0], rows[2]));
        scratch.probe(&format!("diff a a --time {name}")).exits(0);
        scratch.probe(&format!("diff a b --time {name}")).exits(1).says("lacks step 1 (time 1)");
    }
    scratch.probe("stats a --time clock").exits(2).says("clock");
}
