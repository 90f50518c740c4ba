//! Summaries of repeated runs. They use ranks, because one disturbed run can be any amount slower.

use serde::Serialize;

/// The chance of calling a difference real when there is none. It is low because a table makes
/// several comparisons at once.
const SIGNIFICANCE: f64 = 0.01;

/// With fewer runs on each side, even complete separation is likelier than `SIGNIFICANCE`.
pub const FEWEST_RUNS: usize = 5;

/// Smaller differences come and go with the layout of code and memory, however often they repeat.
const SMALLEST_DIFFERENCE: f64 = 0.01;

/// How one set of measurements compares with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Lower,
    Higher,
    Noise,
    TooFewRuns,
}

/// The median of one or more values.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The median distance from the median, as a share of the median.
pub fn spread(values: &[f64]) -> f64 {
    let middle = median(values);
    median(&values.iter().map(|value| (value - middle).abs()).collect::<Vec<_>>()) / middle
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// Compares `values` with `baseline` by a two-sided Mann-Whitney test.
pub fn verdict(values: &[f64], baseline: &[f64]) -> Verdict {
    if values.len().min(baseline.len()) < FEWEST_RUNS {
        return Verdict::TooFewRuns;
    }
    let ratio = median(values) / median(baseline);
    let (low, high) = if ratio < 1.0 { (values, baseline) } else { (baseline, values) };
    // Ties count against the difference.
    let inversions = low.iter().map(|a| high.iter().filter(|b| a >= b).count()).sum();
    let chance = 2.0 * chance_of_at_most(inversions, low.len(), high.len());
    match ratio {
        _ if chance > SIGNIFICANCE || (ratio - 1.0).abs() < SMALLEST_DIFFERENCE => Verdict::Noise,
        ..1.0 => Verdict::Lower,
        _ => Verdict::Higher,
    }
}

/// The chance that a random interleaving of `m` and `n` items has at most so many inversions.
fn chance_of_at_most(inversions: usize, m: usize, n: usize) -> f64 {
    if m.min(n) > 20 {
        // The count is close to normal by now, and this is Page's approximation of that curve.
        let (m, n) = (m as f64, n as f64);
        let z = (inversions as f64 + 0.5 - m * n / 2.0) / (m * n * (m + n + 1.0) / 12.0).sqrt();
        return 1.0 / (1.0 + (-1.5976 * z * (1.0 + 0.044715 * z * z)).exp());
    }
    // The chances are the coefficients of the Gaussian binomial, the product over i up to m of
    // (1 - q^(n + i)) / (1 - q^i), divided by the ordinary binomial.
    let (m, n) = (m.min(n), m.max(n));
    let mut chances = vec![0.0; inversions + 1];
    chances[0] = 1.0;
    for i in 1..=m {
        for k in (n + i..=inversions).rev() {
            chances[k] -= chances[k - n - i];
        }
        for k in i..=inversions {
            chances[k] += chances[k - i];
        }
        chances.iter_mut().for_each(|chance| *chance *= i as f64 / (n + i) as f64);
    }
    chances.iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_chances_match_enumeration() {
        let (m, n) = (5, 7);
        let inversions = |order: u32| -> usize {
            let ones = (0..m + n).filter(|bit| order >> bit & 1 == 1);
            ones.enumerate().map(|(rank, bit)| bit - rank).sum()
        };
        let orders = (0..1u32 << (m + n)).filter(|order| order.count_ones() as usize == m);
        let all: Vec<_> = orders.map(inversions).collect();
        for most in 0..=m * n {
            let share =
                all.iter().filter(|&&count| count <= most).count() as f64 / all.len() as f64;
            assert!((chance_of_at_most(most, m, n) - share).abs() < 1e-12, "{most}");
        }
    }

    #[test]
    fn equal_sources_rarely_differ_and_shifted_ones_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for runs in [5, 10, 40] {
            let mut draw = |from: f64| (0..runs).map(|_| from + random.f64()).collect::<Vec<_>>();
            let alarms = (0..2000).filter(|_| verdict(&draw(1.0), &draw(1.0)) != Verdict::Noise);
            assert!((4..=32).contains(&alarms.count()), "about 1% at {runs} runs");
            assert_eq!(verdict(&draw(1.0), &draw(2.0)), Verdict::Lower);
            assert_eq!(verdict(&draw(2.0), &draw(1.0)), Verdict::Higher);
        }
    }

    #[test]
    fn tiny_differences_and_short_series_decide_nothing() {
        assert_eq!(verdict(&[1.0; 9], &[1.005; 9]), Verdict::Noise);
        assert_eq!(verdict(&[1.0; 4], &[9.0; 4]), Verdict::TooFewRuns);
    }

    #[test]
    fn summaries() {
        assert_eq!(median(&[9.0, 1.0, 3.0, 2.0]), 2.5);
        assert_eq!(spread(&[9.0, 10.0, 50.0]), 0.1);
        assert!((geometric_mean(&[2.0, 8.0]) - 4.0).abs() < 1e-12);
    }
}
