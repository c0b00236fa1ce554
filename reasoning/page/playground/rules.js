// What the page knows of a task: which questions a model takes, the right answer, and the answer that some steps
// imply. These are only shown beside the model's answer, and never take its place.

// `answer` is undefined for a question of another kind. `implied` is what one would answer who trusted these first
// steps and made no mistake after them. It is undefined if they do not have the form of steps.
const RULES = [
  {
    answer: (question) => question.match(/^(\d+)\+(\d+)$/)?.slice(1).map(BigInt).reduce((a, b) => a + b).toString(),
    implied(question, steps) {
      const numbers = question.split("+"), columns = steps.map((step) => step.match(/^[!?]?\d\+\d\+\d=(\d)(\d)$/));
      if (columns.includes(null)) return undefined;
      const [a, b] = numbers.map((number) => Number(number.slice(0, -steps.length)));
      const digits = columns.map((column) => column[2]).reverse().join("");
      return BigInt(`${a + b + Number(columns.at(-1)[1])}${digits}`).toString();
    },
  },
  {
    answer: (question) => question.match(/^(\d+)(=\d)?$/)?.[1].split("").reduce((sum, digit) => (sum + Number(digit)) % 10, 0).toString(),
    implied(question, steps) {
      if (!steps.every((step) => /^\d$/.test(step))) return undefined;
      return this.answer(steps.at(-1) + question.split("=")[0].slice(steps.length));
    },
  },
  { answer: (question) => question.match(/^(\d+)\*(\d+)$/)?.slice(1).map(BigInt).reduce((a, b) => a * b).toString() },
];
const LEAST_EXAMPLES = 10; // with which a rule must agree before it is taken for the task's

class Task {
  // It has either the `form` of its questions, or what was `seen` of them in training.
  constructor({ examples, form, seen, hasPlainSteps }) {
    Object.assign(this, { examples, form, seen, hasPlainSteps });
    this.rule = RULES.find((rule) => {
      const known = examples.filter(([question]) => rule.answer(question) !== undefined);
      return known.length >= (form ? 1 : LEAST_EXAMPLES) && known.every(([question, answer]) => rule.answer(question) === answer);
    });
  }

  // The question as the model was taught to read it.
  read(typed) {
    if (this.examples.some(([question]) => question === typed)) return typed;
    if (!typed.trim()) throw new Refusal("Type a question first.");
    const lacks = (letter) => !this.seen?.characters.includes(letter);
    const text = lacks(" ") ? squeezed(typed) : typed.trim();
    const question = text.replace(/=?\??$/, (ending) => ([...ending].every(lacks) ? "" : ending));
    if (!this.form) return question || text;
    const plain = question.includes("+") ? question.replace(/\b0+(?=\d)/g, "") : question;
    if (new RegExp(`^${this.form.pattern}$`).test(plain)) return plain;
    throw new Refusal(`This model takes only ${this.form.words}, as in ${this.examples[0][0]}.`);
  }

  // Empty unless the question is unlike those of training.
  warning(question) {
    if (!this.seen) return "";
    const { characters, shortest, longest } = this.seen, letters = [...question];
    const strange = letters.find((letter) => !characters.includes(letter));
    if (!strange && letters.length >= shortest && letters.length <= longest) return "";
    const why = strange ? `had “${strange}”` : `was as ${letters.length < shortest ? "short" : "long"} as this one`;
    return `No question in this model's training ${why}, so its reply may be nonsense. It takes questions such as “${this.examples[0][0]}”.`;
  }

  answer(question) {
    return this.examples.find(([asked]) => asked === question)?.[1] ?? this.rule?.answer(question);
  }

  implied(question, steps) {
    return this.hasPlainSteps && steps.length ? this.rule?.implied?.(question, steps) : undefined;
  }
}
