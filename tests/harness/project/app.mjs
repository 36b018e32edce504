import express from "express";

const HERONS = ["grey", "purple", "goliath", "striated", "squacco"];
const PAGE_SIZE = 2;

export const app = express();

app.get("/herons", (request, response) => {
  const page = Number(request.query.page ?? 1);
  if (!Number.isInteger(page) || page < 1) return response.sendStatus(400);
  // Wrong on purpose, since pages count from 1. It is the bug that the agent fixes.
  const first = page * PAGE_SIZE;
  response.json(HERONS.slice(first, first + PAGE_SIZE));
});
