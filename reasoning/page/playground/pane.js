// One model's reply on the page: its steps, their tokens, the rivals of a token, and the answer.

const RIVALS_SHOWN = 4;
const TAG_MEANINGS = {
  "<q>": "begins a question", "</q>": "ends a question", [OPEN]: "begins the thinking", [CLOSE]: "ends the thinking",
  [ANSWER]: "begins the answer", [END]: "ends the answer",
};

// A control character would be invisible, or would turn the text after it round, so its code is shown.
function visible(text) {
  const code = (letter) => letter.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (letter) => ({ "\n": "\\n", "\t": "\\t" })[letter] ?? `\\u${code(letter)}`);
}

// Text is only ever added as text.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

function percent(probability) {
  if (probability < 0.0001) return "under 0.01%";
  return probability > 0.9999 ? "over 99.99%" : `${(100 * probability).toFixed(probability < 0.01 || probability > 0.99 ? 2 : 1)}%`;
}

// What the reader can mend is said in `place`, which stands beside the control that was used.
function attempt(place, action) {
  try {
    place.textContent = "";
    action();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    place.textContent = visible(error.message);
    place.scrollIntoView({ block: "nearest" });
  }
}

const row = (label, ...children) => element("div", { className: "row" }, element("span", {}, label), ...children);
const refusal = () => element("p", { className: "refusal", role: "alert" });

class Pane {
  // `change` is told of each edit: it gets a function that makes a pane's new start from the pane.
  constructor(model, task, question, title, change) {
    Object.assign(this, { model, task, question, change, prompt: ["<q>", ...spell(model, question), "</q>"] });
    this.body = element("div", { className: "reply", onkeydown: (event) => this.moveAmongTokens(event) });
    this.outcome = element("p", { className: "outcome", role: "status" });
    const asked = row("question", element("code", { className: "asked" }, question));
    this.root = element("div", { className: "pane" }, element("h3", { hidden: !title }, title), asked, this.body, this.outcome);
  }

  // The `whole` reply, and the `reply` that is left of it under the budget. A change after a cut leaves the cut alone.
  goOnFrom(start, budget) {
    const isFinished = start === this.whole || start === this.reply, firstNew = start.length;
    const reply = isFinished ? start : complete(this.model, this.prompt, start);
    if (start.some((each) => each.by === "page")) return { whole: this.whole, reply, firstNew };
    return { whole: reply, reply: withBudget(this.model, this.prompt, reply, budget), firstNew };
  }

  get hidesString() {
    const [all, shown] = [this.whole, this.reply].map((reply) => reply.filter((each) => each.by === "string").length);
    return shown < all;
  }

  // The tokens from `firstNew` on appear one by one.
  show({ whole, reply, firstNew }) {
    Object.assign(this, { whole, reply, firstNew, buttons: [] });
    const rows = stepsOf(reply).map((step, number) => this.stepRow(step, number));
    const [, thought] = thinkingSpan(reply), start = answerStart(reply), between = reply.slice(thought, start ?? undefined);
    const isUsual = [CLOSE + ANSWER, ANSWER].includes(textOf(between)) && between.every((each) => each.by === "model");
    if (between.length && !isUsual) rows.push(row(between[0].by === "page" ? "cut" : "then", this.tokens(thought, start ?? reply.length)));
    const answer = row("answer", start ? this.tokens(start, reply.length - (reply.at(-1).by === "model")) : "none");
    answer.classList.add("answer");
    this.body.replaceChildren(...rows, answer);
    this.stopAt(this.buttons.find(Boolean));
    this.outcome.textContent = visible(outcome(this));
  }

  stepRow([start, end], number) {
    const edit = element("button", { className: "edit", ariaLabel: `Edit step ${number + 1}` }, "Edit");
    const shown = row(`step ${number + 1}`, this.tokens(start, end), edit);
    edit.onclick = () => {
      const value = textOf(withoutSign(this.reply.slice(start, end))), said = refusal();
      const input = element("input", { value, ariaLabel: `Step ${number + 1}`, spellcheck: false, autocapitalize: "off" });
      const cancel = element("button", { className: "cancel", type: "button" }, "Cancel");
      const form = element("form", { className: "editing" }, row(`step ${number + 1}`, input, element("button", {}, "Go on"), cancel), said);
      cancel.onclick = () => {
        form.replaceWith(shown);
        edit.focus();
      };
      form.onkeydown = (event) => {
        if (event.key === "Escape") cancel.click();
      };
      form.onsubmit = (event) => {
        event.preventDefault();
        if (input.value === value) return cancel.click();
        attempt(said, () => {
          this.change((pane) => {
            const step = stepsOf(pane.reply)[number];
            return step ? withStep(pane.model, pane.prompt, pane.reply, step, input.value) : pane.reply;
          });
          this.body.querySelectorAll(".edit")[number]?.focus();
        });
      };
      this.closeRivals();
      shown.replaceWith(form);
      input.select();
      input.focus();
    };
    return shown;
  }

  tokens(start, end) {
    const shown = this.reply.slice(start, end).map(({ token, by, replaced }, offset) => {
      if (!token) return element("del", { title: "You deleted this." }, textOf(replaced));
      const at = start + offset, isNew = at >= this.firstNew;
      const className = `token ${by} ${isTag(token) ? "tag" : ""} ${isNew ? "new" : ""}`;
      const button = element("button", { className, tabIndex: -1, onclick: () => this.showRivals(at) }, token);
      if (by === "reader" || by === "string") button.ariaLabel = `${visible(token)}, which you wrote`;
      if (isNew) button.style.animationDelay = `${Math.min(15, 500 / this.reply.length) * (at - this.firstNew)}ms`;
      button.onfocus = () => this.stopAt(button);
      return (this.buttons[at] = button);
    });
    return element("span", { className: "tokens" }, ...shown);
  }

  // The Tab key stops at only one token of a reply.
  stopAt(button) {
    this.buttons.forEach((each) => (each.tabIndex = each === button ? 0 : -1));
  }

  moveAmongTokens(event) {
    const all = [...this.body.querySelectorAll(".token")], at = all.indexOf(event.target);
    if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    const rows = [...new Set(all.map((each) => each.parentNode))].map((tokens) => [...tokens.querySelectorAll(".token")]);
    const line = rows.findIndex((each) => each.includes(event.target)), column = rows[line].indexOf(event.target);
    const inRow = (other) => other?.[Math.min(column, other.length - 1)];
    const targets = {
      ArrowLeft: all[at - 1], ArrowRight: all[at + 1], ArrowUp: inRow(rows[line - 1]), ArrowDown: inRow(rows[line + 1]),
      Home: all[0], End: all.at(-1),
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    targets[event.key]?.focus();
  }

  closeRivals() {
    this.body.querySelector(".rivals")?.remove();
    this.buttons.forEach((each) => each.removeAttribute("aria-expanded"));
  }

  showRivals(at) {
    const button = this.buttons[at], wasOpen = button.ariaExpanded === "true", said = refusal();
    this.closeRivals();
    if (wasOpen) return;
    const rivals = this.model.rivals([...this.prompt, ...tokensOf(this.reply.slice(0, at))]).slice(0, RIVALS_SHOWN);
    const choices = rivals.map(({ token, probability }) => {
      const take = element("button", { disabled: token === this.reply[at].token }, element("code", {}, token), `: ${percent(probability)}`);
      take.onclick = () => attempt(said, () => {
        this.change((pane) => (at < pane.reply.length ? [...pane.reply.slice(0, at), { token, by: "reader" }] : pane.reply));
        this.buttons[at]?.focus();
      });
      return take;
    });
    const tags = rivals.filter(({ token }) => isTag(token)).map(({ token }) => (
      element("p", { className: "meaning" }, element("code", {}, token), ` is a tag: one token that ${TAG_MEANINGS[token]}.`)
    ));
    const about = element("p", {}, "These are the model's likeliest tokens for this place. Take one, and it goes on from there.");
    const list = element("div", { className: "rivals", role: "group", ariaLabel: "Likeliest tokens", tabIndex: -1 }, about, ...choices, ...tags, said);
    list.onkeydown = (event) => {
      if (event.key !== "Escape") return;
      this.closeRivals();
      button.focus();
    };
    button.ariaExpanded = "true";
    button.closest(".row").after(list);
    list.focus();
  }
}
