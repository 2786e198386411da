// The page's entry point.

import { startChat } from "./chat.js";
import { watchMachine } from "./machine.js";
import { askForKeys } from "./server.js";

askForKeys();
startChat();
watchMachine();
