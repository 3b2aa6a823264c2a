//! Patterns for the formats of dates and times.
//!
//! The libraries' own patterns allow days and seconds that do not exist, such as 29 February 2023.

/// A day of any year, or 29 February of a leap year.
const DATE: &str = "([0-9]{4}-((0[13578]|1[02])-(0[1-9]|[12][0-9]|3[01])|(0[469]|11)-(0[1-9]|[12][0-9]|30)\
                    |02-(0[1-9]|1[0-9]|2[0-8]))\
                    |([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)";
const TIME: &str =
    "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])";

/// `None` for any other format.
pub(super) fn pattern(format: &str) -> Option<String> {
    match format {
        "date" => Some(format!("^{DATE}$")),
        "time" => Some(format!("^{TIME}$")),
        "date-time" => Some(format!("^{DATE}T{TIME}$")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_days_that_exist_are_dates() {
        let date = regex::Regex::new(&pattern("date").unwrap()).unwrap();
        for (year, days) in [(1900, 365), (2000, 366), (2023, 365), (2024, 366)] {
            let candidates =
                (0..20).flat_map(|month| (0..40).map(move |day| format!("{year}-{month:02}-{day:02}")));
            assert_eq!(candidates.filter(|text| date.is_match(text)).count(), days, "{year}");
        }
    }
}
