//! Lengths of time.

use agentws_api::Period;

#[test]
fn periods_are_read_and_written_back() {
    for (text, seconds, written) in [
        ("0s", 0, "0s"),
        ("90s", 90, "1m30s"),
        ("1h30m", 5400, "1h30m"),
        ("7d", 604_800, "7d"),
        ("99999d24h", 8_639_999_999, "99999d23h59m59s"),
    ] {
        let period = Period::try_from(text.to_owned()).unwrap();
        assert_eq!((period.duration().as_secs(), period.to_string().as_str()), (seconds, written));
    }
}

#[test]
fn anything_else_is_refused_with_an_example() {
    for text in ["", "30", "m", "-5m", "+5m", "1.5h", "5ms", "5 m", "100000d", "1s1s1s1s1s", "5é"] {
        assert!(Period::try_from(text.to_owned()).unwrap_err().contains("30m"), "{text}");
    }
}
