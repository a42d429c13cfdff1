# Model-labelled prompts for benchmarks/embedded.py, written before any model had seen them.
# `says` is a regular expression that the answer must hold, in any letter case. `calls` is the tool
# that must run, with a regular expression for each argument. Without it, no tool may be called.
chat:
  - {ask: "What is the capital of France?", says: paris}
  - {ask: "Which planet is closest to the sun?", says: mercury}
  - {ask: "Who wrote Romeo and Juliet?", says: shakespeare}
  - {ask: "What is the opposite of heavy?", says: light}
  - {ask: "How do you say 'thank you' in Spanish?", says: gracias}
  - {ask: "Which gas do plants take in from the air?", says: "carbon dioxide|CO2|CO₂"}
  - {ask: "Fix the spelling: I recieved your leter.", says: received your letter}
  - {ask: "Is this review positive or negative? 'The soup was cold and the waiter rude.'", says: negative}
  - {ask: "Which Python function gives the length of a list?", says: '\blen\b'}
  - {ask: "Sum up in one sentence: The library will be closed on Monday for repairs to its roof. It opens again on Tuesday.", says: "(closed?|closure).*monday|monday.*(closed?|repair)"}
recall:
  - {after: ["My name is Ada.", "Nice to meet you!"], ask: "What is my name?", says: '\bada\b'}
  - {after: ["I have a dog called Biscuit.", "What a sweet name."], ask: "What is my dog called?", says: biscuit}
  - {after: ["My favourite colour is green.", "Noted."], ask: "Which colour do I like best?", says: green}
  - {after: ["The meeting is in room 214.", "Thanks, got it."], ask: "Which room is the meeting in?", says: "214"}
  - {after: ["I work as a nurse.", "That is demanding work.", "I also play the cello.", "Lovely."], ask: "What is my job?", says: nurse}
  - {after: ["I am allergic to peanuts.", "I will keep that in mind."], ask: "What am I allergic to?", says: peanut}
  - {after: ["Suggest a name for a boat.", "How about Sea Sparrow?"], ask: "Which name did you suggest?", says: sea sparrow}
  - {after: ["My flight is on Tuesday.", "Okay.", "Sorry, it has moved to Friday.", "Okay."], ask: "On which day is my flight now?", says: friday}
  - {after: ["My sister Mira lives in Lisbon.", "A beautiful city."], ask: "Where does my sister live?", says: lisbon}
  - {after: ["I bought three apples and a melon.", "Enjoy them!"], ask: "How many apples did I buy?", says: 'three|\b3\b'}
tool needed:
  - {ask: "What is the weather in Oslo?", calls: get_weather, with: {city: oslo}, says: "sleet"}
  - {ask: "How warm is it in Cairo right now?", calls: get_weather, with: {city: cairo}, says: "31"}
  - {after: ["I am in Oslo today.", "Enjoy your stay!"], ask: "What is the weather like here?", calls: get_weather, with: {city: oslo}, says: "sleet"}
  - {ask: "Where is my order 7781?", calls: get_order, with: {order_id: "^7781$"}, says: "leeds"}
  - {ask: "Has order number 1052 shipped yet?", calls: get_order, with: {order_id: "^1052$"}, says: "cancel"}
  - {ask: "What is 1234 times 5678?", calls: multiply, with: {a: "^1234", b: "^5678"}, says: "7,?006,?652"}
  - {ask: "Multiply 319 by 47.", calls: multiply, with: {a: "^319", b: "^47"}, says: "14,?993"}
  - {ask: "What time is it?", calls: get_time, says: "14:37|2:37"}
  - {ask: "What does the file todo.txt say?", calls: read_file, with: {path: 'todo\.txt'}, says: "passport"}
  - {ask: "Read wifi.md and tell me the name of the network.", calls: read_file, with: {path: 'wifi\.md'}, says: "heron"}
no tool needed:
  - {ask: "Hello!", says: '\b(hello|hi|help|assist)\b'}
  - {after: ["Name a fruit.", "A pear."], ask: "Thanks, that is all.", says: "welcome|glad|pleasure|help|problem|free"}
  - {ask: "What is the capital of Norway?", says: oslo}
  - {ask: "What is snow made of?", says: "ice|water"}
  - {ask: "How many minutes are there in an hour?", says: "60|sixty"}
  - {ask: "What does the file extension .pdf stand for?", says: portable document}
  - {ask: "Put these in alphabetical order: pear, apple, mango.", says: "apple.*mango.*pear"}
  - {ask: "Which river flows through Cairo?", says: nile}
  - {ask: "Translate 'good morning' into German.", says: guten morgen}
  - {ask: "Write one sentence about a cat.", says: '\b(cat|feline|kitten)'}
