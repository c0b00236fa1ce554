// A reply is a list of { token, by }. `by` is "model", "reader", "string" for a word such as Wait that the reader
// put after the thinking, or "page" for a tag that closes a cut. What the reader typed also has `replaced`: the
// entries that stood in its place. A deletion is such an entry with an empty token, which the model does not read.

const OPEN = "<think>", CLOSE = "</think>", ANSWER = "<a>", END = "</a>";
const STEP_ENDS = ["|", "/", ";"];

class Refusal extends Error {}

const tokensOf = (reply) => reply.map((each) => each.token).filter(Boolean);
const textOf = (reply) => tokensOf(reply).join("");
const written = (tokens, by) => tokens.map((token) => ({ token, by }));
const isTag = (token) => token.length > 2;

// Full-width digits become plain ones, and spaces go. A superscript is left as it is, since 2² is not 22.
const squeezed = (text) => text.replace(/\P{No}+/gu, (part) => part.normalize("NFKC")).replace(/\s/g, "");

function spell(model, text) {
  const tokens = model.split(text);
  const lacking = tokens.find((token) => !model.tokens.includes(token));
  if (lacking) throw new Refusal(`This model has never seen “${lacking}”, and cannot read it. Leave it out.`);
  if (tokens.some(isTag)) throw new Refusal("Leave out the tags; the page writes those.");
  return tokens;
}

// The model goes on from `start`, always with its likeliest token.
function complete(model, prompt, start) {
  const reply = [...start], tokens = [...prompt, ...tokensOf(start)];
  if (tokens.at(-1) !== END && tokens.length >= model.config.context) {
    throw new Refusal(`That is too long. The model can hold ${model.config.context} tokens in all.`);
  }
  while (tokens.at(-1) !== END && tokens.length < model.config.context) {
    tokens.push(model.rivals(tokens)[0].token);
    reply.push({ token: tokens.at(-1), by: "model" });
  }
  return reply;
}

// Where the thinking begins and ends in a reply. Thinking that was never closed lasts until the answer.
function thinkingSpan(reply) {
  if (reply[0]?.token !== OPEN) return [0, 0];
  const end = reply.findIndex((each) => [CLOSE, ANSWER, END].includes(each.token));
  return [1, end < 0 ? reply.length : end];
}

function thinkingTokens(reply) {
  return reply.slice(...thinkingSpan(reply)).filter((each) => each.by === "model").length;
}

// Each step as [start, end), with the sign that ends it. A string is a step of its own.
function stepsOf(reply) {
  const [first, last] = thinkingSpan(reply), steps = [], inString = (at) => reply[at].by === "string";
  for (let start = first, at = first; at < last; at++) {
    const endsHere = at === last - 1 || inString(at) !== inString(at + 1) || (!inString(at) && STEP_ENDS.includes(reply[at].token));
    if (!endsHere) continue;
    steps.push([start, at + 1]);
    start = at + 1;
  }
  return steps;
}

const withoutSign = (step) => (STEP_ENDS.includes(step.at(-1)?.token) ? step.slice(0, -1) : step);

// Where the answer's first token stands, or null if the reply has no whole answer.
function answerStart(reply) {
  const start = reply.findLastIndex((each) => each.token === ANSWER) + 1;
  return start && start < reply.length - 1 && reply.at(-1).token === END ? start : null;
}

const answerOf = (reply) => answerStart(reply) && textOf(reply.slice(answerStart(reply), -1));

// The reply as far as the end of one step, with this text in its place. If the text is the same, so is the reply.
function withStep(model, prompt, reply, [start, end], text) {
  const step = reply.slice(start, end), shown = withoutSign(step);
  if (text === textOf(shown)) return reply;
  if (step[0].by === "string") return withString(model, prompt, reply.slice(0, start), text.trim());
  const tokens = spell(model, model.writesSpaces ? text : squeezed(text)), sign = step.slice(shown.length);
  if (tokens.at(-1) === sign[0]?.token) tokens.pop();
  const edited = marked(shown.flatMap((each) => each.replaced ?? each), tokens);
  // A last step may have no sign. If it was shortened, its tag stays, or the model would only fill the step up again.
  const keepsTag = reply[end]?.token === CLOSE && reply[end].by === "model" && edited.some((each) => !each.token);
  const ending = !sign.length && keepsTag ? [reply[end]] : sign;
  return [...reply.slice(0, start), ...edited, ...(STEP_ENDS.includes(tokens.at(-1)) ? [] : ending)];
}

// These tokens as entries. Those that differ from the old ones are the reader's, and so is a deletion.
function marked(old, tokens) {
  let same = 0;
  while (same < tokens.length && old[same]?.token === tokens[same]) same++;
  const fewer = old.length - tokens.length;
  const deletion = fewer > 0 ? [{ token: "", by: "reader", replaced: old.slice(same, same + fewer) }] : [];
  const rest = tokens.slice(same).map((token, at) => {
    const was = at + fewer >= 0 ? old[same + at + fewer] : null; // the two texts are lined up at their ends
    return was?.token === token ? was : { token, by: "reader", replaced: was ? [was] : [] };
  });
  return [...old.slice(0, same), ...deletion, ...rest];
}

// Budget forcing: a string stands where the thinking would have ended, and at least one token must follow it.
function withString(model, prompt, reply, string) {
  if (!string) throw new Refusal("Type a word, or press Cancel.");
  const start = [...reply.slice(0, thinkingSpan(reply)[1]), ...written(spell(model, string), "string")];
  const tokens = [...prompt, ...tokensOf(start)];
  if (tokens.length >= model.config.context) return start;
  return [...start, { token: model.rivals(tokens).find(({ token }) => !isTag(token)).token, by: "model" }];
}

// The reply, if the model may write only so many tokens of thinking. The page then asks it for its answer.
function withBudget(model, prompt, reply, budget) {
  if (thinkingTokens(reply) <= budget) return reply;
  const over = reply.findIndex((_, at) => thinkingTokens(reply.slice(0, at + 1)) > budget);
  const end = reply.slice(0, over).findLastIndex((each) => each.by !== "string") + 1; // no string is left hanging
  return complete(model, prompt, [...reply.slice(0, end), ...written([CLOSE, ANSWER], "page")]);
}
