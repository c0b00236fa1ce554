// A reply is a list of { token, by }, where `by` is "model", "reader", or "page" for a tag that closes a cut.

const OPEN = "<think>", CLOSE = "</think>", ANSWER = "<a>", END = "</a>";
const STEP_ENDS = ["|", "/", ";"];

class Refusal extends Error {}

const textOf = (reply) => reply.map((each) => each.token).join("");
const written = (tokens, by) => tokens.map((token) => ({ token, by }));

function spell(model, text) {
  const tokens = model.split(model.tokens.includes(" ") ? text : text.normalize("NFKC").replace(/\s/g, ""));
  const lacking = tokens.find((token) => !model.tokens.includes(token));
  if (lacking) throw new Refusal(`This model has never seen “${lacking}”, and cannot read it. Leave it out.`);
  if (tokens.some((token) => token.length > 2)) throw new Refusal("Leave out the tags; the page writes those.");
  return tokens;
}

// The model goes on from `start`, always with its likeliest token.
function complete(model, prompt, start) {
  const reply = [...start], tokens = () => [...prompt, ...reply.map((each) => each.token)];
  if (tokens().length >= model.config.context) {
    throw new Refusal(`That is too long. The model can hold ${model.config.context} tokens in all.`);
  }
  while (reply.at(-1)?.token !== END && tokens().length < model.config.context) {
    reply.push({ token: model.rivals(tokens())[0].token, by: "model" });
  }
  return reply;
}

// Where the thinking begins and ends in a reply. Thinking that was never closed lasts to the end.
function thinkingSpan(reply) {
  if (reply[0]?.token !== OPEN) return [0, 0];
  const end = reply.findIndex((each) => each.token === CLOSE);
  return [1, end < 0 ? reply.length : end];
}

function thinkingTokens(reply) {
  return reply.slice(...thinkingSpan(reply)).filter((each) => each.by === "model").length;
}

// Each step as [start, end), with the sign that ends it.
function stepsOf(reply) {
  const [first, last] = thinkingSpan(reply), steps = [];
  for (let start = first, at = first; at < last; at++) {
    if (!STEP_ENDS.includes(reply[at].token) && at < last - 1) continue;
    steps.push([start, at + 1]);
    start = at + 1;
  }
  return steps;
}

const withoutSign = (step) => (STEP_ENDS.includes(step.at(-1)?.token) ? step.slice(0, -1) : step);

// Null if the reply has no whole answer.
function answerOf(reply) {
  const start = reply.findLastIndex((each) => each.token === ANSWER);
  return (start >= 0 && reply.at(-1).token === END && textOf(reply.slice(start + 1, -1))) || null;
}

// The reply as far as the end of one step, with these tokens in its place. Those that differ are the reader's.
function withStep(reply, [start, end], tokens) {
  const step = reply.slice(start, end), old = withoutSign(step);
  const same = (one, other) => (one?.token === other ? one : null);
  let leading = 0;
  while (leading < tokens.length && same(old[leading], tokens[leading])) leading++;
  const edited = tokens.map((token, at) => {
    const place = at < leading ? at : at + old.length - tokens.length;
    return (place >= Math.min(at, leading) && same(old[place], token)) || { token, by: "reader" };
  });
  const sign = STEP_ENDS.includes(tokens.at(-1)) ? [] : step.slice(old.length);
  return [...reply.slice(0, start), ...edited, ...sign];
}

// Budget forcing: a string stands where the thinking would have ended, and at least one token must follow it.
function withString(model, prompt, reply, string) {
  const start = [...reply.slice(0, thinkingSpan(reply)[1]), ...written(spell(model, string), "reader")];
  if (prompt.length + start.length >= model.config.context) return start;
  const next = model.rivals([...prompt, ...start.map((each) => each.token)]).find(({ token }) => token.length < 3);
  return [...start, { token: next.token, by: "model" }];
}
