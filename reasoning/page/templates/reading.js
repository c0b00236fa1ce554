const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const isShown = (element) => element.offsetParent !== null;

// The window is named for the page that is shown. Where the front page would pass two screens, its topics fold.
const [reportTitle, front] = [document.title, document.getElementById("front")];
const unlinked = new Set(all("main > section:not(#glossary)"));
function turnPage() {
  const shown = all("main > section").filter(isShown);
  shown.filter((section) => unlinked.delete(section)).forEach(linkTerms);
  const heading = shown.length === 1 && shown[0].querySelector("h2");
  document.title = heading ? `${heading.innerText} | tiny-adder` : reportTitle;
  if (shown[0] === front && !front.dataset.seen) {
    front.dataset.seen = "yes";
    if (front.offsetHeight > 1.95 * innerHeight) all("details", front).forEach((each) => (each.open = false));
  }
}
addEventListener("hashchange", turnPage);
turnPage();

// On each page, the first use of a term leads to the glossary, unless it is in bold, where it is explained.
function linkTerms(section) {
  for (const term of all("#glossary dt")) {
    const pattern = new RegExp(`(^|[ (])(${term.dataset.pattern})(?![\\w-])`, "i");
    const texts = document.createTreeWalker(section, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
      const found = pattern.exec(text.data);
      if (!found || text.parentElement.closest("a, code, h1, h2, nav, summary, tbody")) continue;
      if (text.parentElement.tagName !== "B") {
        const word = text.splitText(found.index + found[1].length);
        word.splitText(found[2].length);
        word.replaceWith(make("a", { href: `#${term.id}`, className: "term", title: term.nextSibling.textContent, textContent: word.data }));
      }
      break;
    }
  }
}

// A figure can be saved, and enlarged. On a small screen the enlarged one scrolls.
for (const figure of all("figure")) {
  const image = figure.querySelector("img");
  const enlarge = make("button", { type: "button", textContent: "Enlarge" });
  enlarge.addEventListener("click", () => {
    const fills = 0.88 * Math.min(innerWidth, (innerHeight * image.width) / image.height);
    const width = Math.max(fills, 1.5 * image.width, image.naturalWidth);
    const dialog = make("dialog", { onclick: () => dialog.close(), onclose: () => dialog.remove() });
    dialog.append(make("button", { textContent: "Close" }), make("img", { src: image.src, alt: image.alt, width }));
    addEventListener("hashchange", () => dialog.close(), { once: true });
    document.body.appendChild(dialog).showModal();
  });
  const save = make("a", { href: image.src, download: `${figure.dataset.name}.svg`, textContent: "Save" });
  figure.appendChild(make("p", { className: "tools" })).append(enlarge, save);
}

// A column with nothing in it goes. A table that is still too wide for its place shows each row as a card.
const fitting = new ResizeObserver((boxes) => requestAnimationFrame(() => boxes.forEach(({ target: box }) => {
  box.classList.remove("cards");
  box.classList.toggle("cards", box.scrollWidth > box.clientWidth);
})));
for (const table of all("table")) {
  [...table.tHead.rows[0].cells].forEach((heading, at) => {
    const cells = [...table.tBodies[0].rows].map((row) => row.cells[at]);
    cells.forEach((cell) => (cell.dataset.heading = heading.textContent));
    if (cells.every((cell) => !cell.textContent.trim())) [heading, ...cells].forEach((cell) => (cell.hidden = true));
  });
  fitting.observe(table.parentElement);
}

for (const box of all(".unmask")) {
  box.addEventListener("change", () => all(".unmask").forEach((other) => (other.checked = box.checked)));
}

// On paper nothing can be opened, so a single page is printed with its folds open.
addEventListener("beforeprint", () => {
  const closed = location.hash === "#all" ? [] : all("details:not([open])").filter((each) => isShown(each.parentElement));
  closed.forEach((each) => (each.open = true));
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});
