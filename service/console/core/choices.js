// The service's registries and messages. They are constant, so they load once, together with the modules.

import { getJson } from "./api.js";

export const CHOICES = await getJson("console/choices.json");
