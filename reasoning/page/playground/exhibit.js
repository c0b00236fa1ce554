// An exhibit is one part of the page: a question, and one model's reply to it, or those of two unnamed models.

const STORED = JSON.parse(document.getElementById("stored").textContent);
const opened = new Map();

function modelNamed(run) {
  if (!opened.has(run)) opened.set(run, new GPT(STORED.models[run]));
  return opened.get(run);
}

class Exhibit {
  constructor(section, stored) {
    Object.assign(this, { section, runs: stored.runs, string: stored.string, task: new Task(stored), shown: 0 });
    this.part = (name) => section.querySelector(`.${name}`);
    this.attempt = (action) => attempt(this.part("refusal"), action);
    this.input = this.part("question").elements.question;
    this.part("question").onsubmit = (event) => {
      event.preventDefault();
      this.attempt(() => {
        this.showPanes([]); // if the question is refused, no reply to another stands under it
        this.ask(this.task.read(this.input.value));
      });
    };
    this.part("another").onclick = () => this.askExample(++this.shown);
    this.part("undo").onclick = () => this.attempt(() => this.change(() => [], Infinity));
    if (this.string) this.addForcing();
    if (this.runs.length > 1) this.addGuessing();
    this.askExample(0);
  }

  askExample(number) {
    const { examples } = this.task;
    this.attempt(() => this.ask(examples[number % examples.length][0]));
  }

  ask(question) {
    this.order = Math.random() < 0.5 ? this.runs : this.runs.toReversed();
    const titles = this.order.length > 1 ? ["Model A", "Model B"] : [""], change = (startOf) => this.change(startOf);
    const panes = this.order.map((run, at) => new Pane(modelNamed(run), this.task, question, titles[at], change));
    this.change(() => [], Infinity, panes);
    this.showPanes(panes);
    this.input.value = question;
    this.part("refusal").textContent = visible(this.task.warning(question));
  }

  showPanes(panes) {
    this.panes = panes;
    this.part("panes").replaceChildren(...panes.map((pane) => pane.root));
    this.part("undo").disabled = !panes.length;
    this.section.querySelectorAll(".controls").forEach((each) => (each.hidden = !panes.length));
    this.part("told")?.replaceChildren();
  }

  // Both models of a pair get the same change, or neither does. The budget stays until the reader moves it.
  change(startOf, budget = this.budget, panes = this.panes) {
    panes.map((pane) => pane.goOnFrom(startOf(pane), budget)).forEach((state, at) => panes[at].show(state));
    const needed = thinkingTokens(panes[0].whole);
    this.budget = budget < needed ? budget : Infinity;
    if (!this.string) return;
    this.part("budget").max = needed;
    this.part("spent").textContent = this.part("budget").value = Math.min(budget, needed);
  }

  addForcing() {
    const forced = (pane) => (pane.hidesString ? pane.whole : withString(pane.model, pane.prompt, pane.whole, this.string));
    this.part("wait").onclick = () => this.attempt(() => this.change(forced));
    this.part("budget").oninput = ({ target }) => this.attempt(() => this.change((pane) => pane.whole, target.valueAsNumber));
  }

  // The second run of a pair is the decoy.
  addGuessing() {
    this.part("guesses").querySelectorAll("button").forEach((button, guess) => {
      button.onclick = () => {
        const bluffing = this.order.indexOf(this.runs[1]), [name, other] = bluffing ? "BA" : "AB";
        const wasEdited = this.panes.some((pane) => pane.reply.slice(...thinkingSpan(pane.reply)).some((each) => each.by === "reader"));
        this.part("told").textContent = `${guess === bluffing ? "Yes" : "No"}: model ${name} is the decoy, which was trained to `
          + `write its thinking and ignore it. Model ${other} was trained to read its answer from its thinking.`
          + (wasEdited ? "" : " You guessed without an edit of the thinking. Ask again, and change a step first.");
      };
    });
  }
}

document.querySelectorAll("section.exhibit").forEach((section, at) => new Exhibit(section, STORED.exhibits[at]));
