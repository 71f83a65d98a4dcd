//! Running a row's contenders in turn, and comparing ours with the fastest peer.

/// A peer this many times slower than another, after one round or after two, sits out the rest.
const HOPELESS: [f64; 2] = [3.0, 1.5];

/// One way of doing a row's work. Each call sets up, runs once and gives nanoseconds.
pub struct Contender {
    pub name: &'static str,
    run: Box<dyn FnMut() -> f64>,
    times: Vec<f64>,
}

impl Contender {
    pub fn new(name: &'static str, run: impl FnMut() -> f64 + 'static) -> Self {
        Self { name, run: Box::new(run), times: Vec::new() }
    }

    pub fn run(&mut self) -> f64 {
        let time = (self.run)();
        self.times.push(time);
        time
    }

    fn best(&self) -> f64 {
        self.times.iter().copied().fold(f64::INFINITY, f64::min)
    }
}

/// How ours did against the peer with the best median.
#[derive(Debug, PartialEq)]
pub struct Standing {
    pub ours_ns: f64,
    pub peer: &'static str,
    pub peer_ns: f64,
    /// The median, over the rounds, of the peer's time divided by ours.
    pub ratio: f64,
    pub ratio_range: (f64, f64),
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: &[f64]) -> f64 {
    sorted(values.iter().copied())[values.len() / 2]
}

/// The contenders take turns, because a machine's speed drifts from one minute to the next.
pub fn race(mut ours: Contender, mut peers: Vec<Contender>, rounds: usize) -> Standing {
    for round in 0..rounds {
        ours.run();
        let fastest = peers.iter_mut().map(Contender::run).fold(f64::INFINITY, f64::min);
        if let Some(factor) = HOPELESS.get(round) {
            peers.retain(|peer| peer.best() <= fastest * factor);
        }
    }
    let peer = peers.iter().min_by(|a, b| median(&a.times).total_cmp(&median(&b.times))).expect("a row has a peer");
    let ratios = sorted(peer.times.iter().zip(&ours.times).map(|(peer, ours)| peer / ours));
    Standing {
        ours_ns: median(&ours.times),
        peer: peer.name,
        peer_ns: median(&peer.times),
        ratio: median(&ratios),
        ratio_range: (ratios[0], ratios[ratios.len() - 1]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scripted(name: &'static str, times: &'static [f64]) -> Contender {
        let mut times = times.iter();
        Contender::new(name, move || *times.next().expect("a hopeless peer was run again"))
    }

    #[test]
    fn ours_is_compared_round_by_round_with_the_peer_that_has_the_best_median() {
        let peers = vec![
            scripted("lucky once", &[20.0, 90.0, 90.0]),
            scripted("steady", &[40.0, 60.0, 50.0]),
            scripted("hopeless", &[500.0]),
        ];
        let expected = Standing { ours_ns: 10.0, peer: "steady", peer_ns: 50.0, ratio: 4.0, ratio_range: (3.0, 5.0) };
        assert_eq!(race(scripted("ours", &[10.0, 20.0, 10.0]), peers, 3), expected);
    }
}
