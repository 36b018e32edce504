import { it } from "mocha";
import request from "supertest";

import { app } from "../app.mjs";

it("lists the first page", () => request(app).get("/herons").expect(200, ["grey", "purple"]));

it("lists the last page", () => request(app).get("/herons?page=3").expect(200, ["squacco"]));

it("refuses a page that is no number", () => request(app).get("/herons?page=x").expect(400));
