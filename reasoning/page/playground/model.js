// model.py again, for a browser. It reads one token at a time, and keeps each one's keys and values.

// The value of each 16-bit number.
const HALVES = Float32Array.from({ length: 2 ** 16 }, (_, half) => {
  const sign = half >> 15 ? -1 : 1, exponent = (half >> 10) & 31, fraction = (half & 1023) / 1024;
  return sign * (exponent ? 2 ** (exponent - 15) * (1 + fraction) : 2 ** -14 * fraction);
});

function fromHalfPrecision(base64) {
  const bytes = atob(base64), values = new Float32Array(bytes.length / 2);
  for (let at = 0; at < values.length; at++) values[at] = HALVES[bytes.charCodeAt(2 * at) + 256 * bytes.charCodeAt(2 * at + 1)];
  return values;
}

function softmax(scores) {
  const highest = Math.max(...scores), odds = scores.map((score) => Math.exp(score - highest));
  const total = odds.reduce((sum, each) => sum + each);
  return odds.map((each) => each / total);
}

const add = (a, b) => a.map((value, at) => value + b[at]);
const gelu = (x) => 0.5 * x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));

class GPT {
  constructor(stored) {
    this.config = stored.config;
    this.tokens = stored.tokens;
    this.writesSpaces = stored.writesSpaces;
    this.weights = Object.fromEntries(
      Object.entries(stored.weights).map(([name, base64]) => [name, fromHalfPrecision(base64)]),
    );
    this.cache = []; // for each position: its token, each layer's qkv, and the odds of the token after it
  }

  // A token is one tag or one character.
  split(text) {
    return text.match(/<\/?(?:q|think|a)>|./gsu) ?? [];
  }

  // The probability of each token after these. What was read for an earlier text is not read again.
  oddsAfter(tokens) {
    tokens.forEach((token, position) => {
      if (this.cache[position]?.token === token) return;
      this.cache.length = position;
      this.read(token, position);
    });
    return this.cache[tokens.length - 1].odds;
  }

  // The tokens that could come next, likeliest first.
  rivals(tokens) {
    const ranked = Array.from(this.oddsAfter(tokens), (probability, at) => ({ token: this.tokens[at], probability }));
    return ranked.sort((a, b) => b.probability - a.probability);
  }

  read(token, position) {
    const entry = { token, qkv: [] };
    this.cache.push(entry);
    let x = add(this.row("token_embedding", this.tokens.indexOf(token)), this.row("position_embedding", position));
    for (let layer = 0; layer < this.config.layers; layer++) {
      const block = `blocks.${layer}`;
      entry.qkv.push(this.linear(`${block}.qkv`, this.norm(`${block}.attention_norm`, x)));
      x = add(x, this.linear(`${block}.attention_out`, this.attend(layer)));
      const hidden = this.linear(`${block}.feed_in`, this.norm(`${block}.feed_norm`, x)).map(gelu);
      x = add(x, this.linear(`${block}.feed_out`, hidden));
    }
    entry.odds = softmax(Array.from(this.linear("head", this.norm("final_norm", x))));
  }

  // What the newest position reads from those up to it.
  attend(layer) {
    const { width, heads } = this.config, size = width / heads, read = new Float32Array(width);
    const past = this.cache.map((entry) => entry.qkv[layer]), query = past.at(-1);
    for (let start = 0; start < width; start += size) {
      const scores = past.map((qkv) => {
        let score = 0;
        for (let at = start; at < start + size; at++) score += query[at] * qkv[width + at];
        return score / Math.sqrt(size);
      });
      softmax(scores).forEach((weight, position) => {
        for (let at = start; at < start + size; at++) read[at] += weight * past[position][2 * width + at];
      });
    }
    return read;
  }

  row(name, number) {
    return this.weights[`${name}.weight`].subarray(number * this.config.width, (number + 1) * this.config.width);
  }

  linear(name, x) {
    const weight = this.weights[`${name}.weight`], bias = this.weights[`${name}.bias`], inputs = x.length;
    const y = new Float32Array(weight.length / inputs);
    for (let row = 0; row < y.length; row++) {
      let sum = bias ? bias[row] : 0;
      for (let at = 0, from = row * inputs; at < inputs; at++) sum += weight[from + at] * x[at];
      y[row] = sum;
    }
    return y;
  }

  norm(name, x) {
    const weight = this.weights[`${name}.weight`], bias = this.weights[`${name}.bias`];
    const mean = x.reduce((sum, each) => sum + each) / x.length;
    const variance = x.reduce((sum, each) => sum + (each - mean) ** 2, 0) / x.length;
    return x.map((each, at) => ((each - mean) / Math.sqrt(variance + 1e-5)) * weight[at] + bias[at]);
  }
}
