// A figure can be enlarged to fill the screen, and saved.
for (const figure of document.querySelectorAll("figure")) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const enlarge = make("button", { type: "button", textContent: "Enlarge" });
  const save = make("a", { href: figure.querySelector("img").src, download: `${figure.dataset.name}.svg`, textContent: "Save" });
  enlarge.addEventListener("click", () => {
    const dialog = make("dialog", { onclick: () => dialog.close(), onclose: () => dialog.remove() });
    dialog.append(figure.querySelector("img").cloneNode(), make("button", { textContent: "Close" }));
    document.body.append(dialog);
    dialog.showModal();
  });
  figure.appendChild(make("p", { className: "tools" })).append(enlarge, save);
}

// On a phone each row of a table is a card, in which a cell must carry its column's heading.
for (const table of document.querySelectorAll("table")) {
  const headings = [...table.tHead.rows[0].cells].map((cell) =>
    [...cell.childNodes].map((node) => node.textContent || " ").join(""));
  for (const body of table.tBodies) {
    const isSpanned = body.rows[0]?.cells[0].rowSpan > 1;
    [...body.rows].forEach((row, number) => [...row.cells].forEach((cell, at) => {
      cell.dataset.heading = headings[at + (isSpanned && number > 0)];
    }));
  }
}

// On paper, nothing can be opened.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((each) => (each.open = true));
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});
