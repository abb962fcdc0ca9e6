# Prints as JSON the CPU seconds that coxph takes for both causes of a file, under each of some designs.
library(survival)
d <- read.csv(commandArgs(TRUE)[1])
terms <- grep("^x", names(d), value = TRUE)

seconds <- function(entry = FALSE, weighted = FALSE, clustered = FALSE) {
  response <- if (entry) quote(Surv(entry, time, case)) else quote(Surv(time, case))
  if (!weighted) d$weight <- 1
  formula <- reformulate(c(terms, if (clustered) "cluster(cluster)"), response)
  used <- replicate(if (nrow(d) > 50000) 1 else 3, system.time(for (cause in 1:2) {
    d$case <- d$status == cause
    coxph(formula, d, weights = weight, robust = weighted || clustered)
  }))
  min(used[1, ] + used[2, ])
}
result <- list(
  "time" = seconds(),
  "time entry" = seconds(entry = TRUE),
  "time weight" = seconds(weighted = TRUE),
  "time cluster" = seconds(clustered = TRUE),
  "time entry weight cluster" = seconds(TRUE, TRUE, TRUE)
)
cat("\n", jsonlite::toJSON(result, auto_unbox = TRUE), "\n", sep = "")
