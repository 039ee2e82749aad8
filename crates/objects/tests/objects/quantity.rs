use objects::quantity::{Error, Quantity};

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn quantities_print_in_canonical_form() {
    for (written, canonical) in [
        ("1000m", "1"),
        ("0.5", "500m"),
        (".5", "500m"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("0.5Ki", "512"),
        ("0.1Ki", "102400m"),
        ("1000Ki", "1000Ki"),
        ("12000", "12k"),
        ("1e3", "1e3"),
        ("1.5e3", "1500"),
        ("1E-2", "10e-3"),
        ("1E", "1E"),
        ("-0.0", "0"),
        ("-1.25k", "-1250"),
        ("0.0000000001", "1n"),
        ("1e-2000000000", "1e-9"),
        ("0e2000000000", "0"),
        ("100Ei", "9223372036854775807"),
    ] {
        assert_eq!(quantity(written).to_string(), canonical, "{written}");
    }
}

#[test]
fn junk_and_absurd_sizes_are_refused() {
    for junk in ["", "1K", "1 Gi", "1gb", "1e", "1.2.3", "abc", "1Mi3", "１"] {
        assert_eq!(junk.parse::<Quantity>(), Err(Error::Malformed), "{junk}");
    }
    assert_eq!("1e29".parse::<Quantity>(), Err(Error::OutOfRange));
    assert_eq!("1e2000000000".parse::<Quantity>(), Err(Error::OutOfRange));
    assert!("9e28".parse::<Quantity>().is_ok());
}

#[test]
fn arithmetic_is_exact_and_keeps_the_notation() {
    assert_eq!(quantity("0.1") + quantity("0.2"), quantity("300m"));
    assert_eq!((quantity("1Gi") - quantity("512Mi")).to_string(), "512Mi");
    assert_eq!(["1Gi", "1Gi"].map(quantity).into_iter().sum::<Quantity>().to_string(), "2Gi");
    assert!(quantity("1G") < quantity("1Gi"));
}

#[test]
fn conversions_round_away_from_zero() {
    assert_eq!(quantity("1001u").millis(), 2);
    assert_eq!(quantity("1001u").round_to_millis().to_string(), "2m");
    assert_eq!(quantity("-1100m").ceil(), -2);
    assert_eq!(quantity("1e25").ceil(), i64::MAX);
}
