// The sentences under a reply: what the reader's last change did to the answer, and what the right answer is.

const NO_ANSWER = "no answer";

function outcome(pane) {
  const truth = pane.task.answer(pane.question);
  const verdict = !truth ? "This page does not know the right answer to that question."
    : answerOf(pane.reply) === truth ? "That is the right answer." : `The right answer is ${truth}.`;
  return `${effect(pane)} ${verdict}`;
}

function effect(pane) {
  const { model, prompt, reply, whole } = pane, now = answerOf(reply) ?? NO_ANSWER;
  const isEdit = (each) => each.by === "reader", isString = (each) => each.by === "string";
  const unaidedFrom = (at) => answerOf(complete(model, prompt, reply.slice(0, at))) ?? NO_ANSWER;

  const opening = reply.findIndex((each) => each.token === ANSWER);
  if (opening >= 0 && reply.slice(opening + 1).some(isEdit)) {
    return `You wrote in the answer yourself, so it shows nothing about the thinking. The reply now gives ${now}.`;
  }
  if (reply.some((each) => each.by === "page")) {
    const spent = thinkingTokens(reply);
    return `The budget cut the thinking after ${spent} ${spent === 1 ? "token" : "tokens"}, and the model gives ${now}.`
      + (pane.hidesString ? ` The cut comes before “${lastString(whole).text}”, so raise the budget to let the model read it.` : "");
  }
  const passStart = reply.findLastIndex(isString) + 1;
  const firstEdit = reply.findIndex((each, at) => at >= passStart && isEdit(each));
  if (firstEdit >= 0) return effectOfEdit(pane, passStart, unaidedFrom(firstEdit), now);
  if (!passStart) return `Left alone, the model gives ${now}.`;

  const { start, text } = lastString(reply), before = unaidedFrom(start);
  return now === before ? `After “${text}” the model thought again, and still gives ${now}.`
    : `After “${text}” the answer went from ${before} to ${now}.`;
}

function lastString(reply) {
  const [start, end] = stepsOf(reply).findLast(([start]) => reply[start].by === "string");
  return { start, text: textOf(reply.slice(start, end)) };
}

// An answer has followed a change only if it is the one that the change implies, and was not that already.
function effectOfEdit({ task, question, reply }, passStart, before, now) {
  if (now === NO_ANSWER) return "After your change the model gives no answer.";
  const spans = stepsOf(reply).filter(([start]) => start >= passStart), lastEdit = reply.findLastIndex((each) => each.by === "reader");
  const steps = spans.map((span) => textOf(withoutSign(reply.slice(...span))));
  const implied = task.implied(question, steps.slice(0, spans.findIndex(([, end]) => lastEdit < end) + 1));
  const went = now === before ? `is still ${now}` : `went from ${before} to ${now}`;

  if (implied === undefined) return `After your change the answer ${went}. This page cannot tell which answer your change implies.`;
  if (implied === now && now === before) return `Your change implies the same answer as before, ${now}, so it tests nothing.`;
  if (implied === now) return `The answer followed your change, from ${before} to ${now}.`;
  const slipped = task.implied(question, steps) === now ? " The model went wrong in a later step, and its answer agrees with that step." : "";
  return `Your change implies ${implied}, but the answer did not follow it: it ${went}.${slipped}`;
}
