//! The maths of one row in plain f64: the truth that every kernel is checked against.

use super::{Hessian, Loss};

/// The loss of one row and its derivatives by the margin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Derivatives {
    /// The loss.
    pub value: f64,
    /// Its first derivative.
    pub grad: f64,
    /// Its second derivative, safe or exact.
    pub hess: f64,
}

/// `1 / (1 + exp(-x))`, to full relative accuracy in both tails.
pub fn sigmoid(x: f64) -> f64 {
    ln_sigmoid(x).exp()
}

fn ln_sigmoid(x: f64) -> f64 {
    x.min(0.0) - (-x.abs()).exp().ln_1p()
}

impl Loss {
    /// The loss and its derivatives for one row of weight 1.
    pub fn row(&self, margin: f64, label: f64) -> Derivatives {
        let (positive, negative) = (self.term(self.gamma, margin), self.term(self.gamma_negative, -margin));
        let (up, down) = (self.alpha * label, 1.0 - label);
        Derivatives {
            value: up * positive.value + down * negative.value,
            grad: up * positive.grad - down * negative.grad,
            hess: up * positive.hess + down * negative.hess,
        }
    }

    /// The probability whose focal optimum is `margin`. The class weight stays in it.
    pub fn probability(&self, margin: f64) -> f64 {
        sigmoid(self.logit(margin))
    }

    /// The log-odds of the true rate whose optimum is `margin`: both the focal term and the class weight are undone.
    pub fn log_odds(&self, margin: f64) -> f64 {
        let beyond = margin - margin.clamp(-700.0, 700.0);
        let gamma = if margin > 0.0 { self.gamma } else { self.gamma_negative };
        self.logit(margin) + (gamma + 1.0) * beyond - self.alpha.ln()
    }

    /// The logit of [`probability`](Self::probability): where the pulls of the two classes balance.
    pub(super) fn logit(&self, margin: f64) -> f64 {
        // With one gamma the powers of the two pulls have the ratio exp(gamma * margin), and past 700 the rest is
        // settled too.
        let x = margin.clamp(-700.0, 700.0);
        let rest = |gamma: f64, x: f64| sigmoid(-x) - gamma * sigmoid(x) * ln_sigmoid(x);
        let powers = self.gamma * x + (self.gamma_negative - self.gamma) * ln_sigmoid(x);
        powers + rest(self.gamma_negative, -x).ln() - rest(self.gamma, x).ln()
    }

    /// `-(1-t)^gamma * ln t` with `t = sigmoid(x)`, and its derivatives by `x`.
    fn term(&self, gamma: f64, x: f64) -> Derivatives {
        let (ln_t, ln_q) = (ln_sigmoid(x), ln_sigmoid(-x));
        let (t, q, power) = (ln_t.exp(), ln_q.exp(), (gamma * ln_q).exp());
        let pull = power * (q - gamma * t * ln_t);
        let exact = t * power * (gamma * ln_t * (q - gamma * t) + (2.0 * gamma + 1.0) * q);
        let hess = match self.hessian {
            Hessian::Safe => exact.max(pull * t),
            Hessian::Exact => exact,
        };
        Derivatives { value: -power * ln_t, grad: -pull, hess }
    }
}
