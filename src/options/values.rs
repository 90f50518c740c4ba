//! Option values as people type them.

/// `value` without surrounding white space or quotes, which environment files often keep.
pub fn bare(value: &[u8]) -> &[u8] {
    match value.trim_ascii() {
        [b'"', inside @ .., b'"'] | [b'\'', inside @ .., b'\''] => inside.trim_ascii(),
        value => value,
    }
}

pub fn switch(value: &[u8]) -> Option<bool> {
    let among =
        |words: [&str; 4]| words.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    let (on, off) = (among(["on", "1", "true", "yes"]), among(["off", "0", "false", "no"]));
    (on || off).then_some(on)
}

/// Bytes in `512M`, `512 MiB`, `1.5gb`, `512Mi` or `4096`. Every unit is a power of 1,024.
pub fn size(value: &[u8]) -> Option<usize> {
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let (number, unit) = value.split_at(digits);
    let shift = match unit.trim_ascii_start() {
        [] | [b'b' | b'B'] => 0,
        [scale, rest @ ..] => {
            let known =
                [&b""[..], b"b", b"i", b"ib"].iter().any(|end| rest.eq_ignore_ascii_case(end));
            let power = b"kmgt".iter().position(|letter| letter.eq_ignore_ascii_case(scale))?;
            known.then_some(10 * (power + 1))?
        }
    };
    let mut parts = number.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or(b""));
    // A fraction of a byte is more likely a thousands separator.
    if whole.len() + fraction.len() == 0 || (shift == 0 && !fraction.is_empty()) {
        return None;
    }
    let scaled = whole.iter().chain(fraction).try_fold(0u64, |sum, &digit| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })?;
    let divisor = 10u64.checked_pow(fraction.len().try_into().ok()?)?;
    ((u128::from(scaled) << shift) / u128::from(divisor)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_typed() {
        for text in ["512M", "512 MiB", "512mb", "512Mi", "0.5G", ".5 g", "536870912", "524288 k"] {
            assert_eq!(size(text.as_bytes()), Some(512 << 20), "{text}");
        }
        for text in ["", "M", ".", "-1", "1.2.3M", "1,5G", "1.000", "5 MiBs", "9X", "99999999999T"]
        {
            assert_eq!(size(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn switches_and_quotes_are_read_as_typed() {
        assert_eq!(switch(bare(b" \"ON\"\r")), Some(true));
        assert_eq!(switch(b"False"), Some(false));
        assert_eq!(switch(b"of"), None);
    }
}
