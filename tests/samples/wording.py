TEXTS = {"shelf": "no shelf holds {}", "till": "no till is open"}
SHUT = "the aisle %s is shut"
