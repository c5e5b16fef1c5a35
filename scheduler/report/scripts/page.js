// What every page does. Names from the input reach the page only through `element`, and so as text.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Calls `draw` with the page's data. The page is busy until that has finished. */
async function whenLoaded(draw) {
  const text = atob(byId("data").textContent);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  await draw(await new Response(json).json());
  document.body.ariaBusy = false;
}

/** Makes the config buttons show their config's parts of the page, and tell `chosen` its number. */
function onConfigChosen(chosen) {
  const buttons = document.querySelectorAll("[data-choose]");
  for (const button of buttons) {
    button.addEventListener("click", () => {
      const number = button.dataset.choose;
      for (const each of buttons) each.ariaPressed = each === button;
      for (const part of document.querySelectorAll("[data-config]")) part.hidden = part.dataset.config !== number;
      for (const name of document.querySelectorAll(".chosen bdi")) name.textContent = button.textContent;
      chosen(Number(number));
    });
  }
}
