# Writes a synthetic cohort with variable labels, as haven and Hmisc attach them.
# Run it in this folder: Rscript make_labelled.R
cohort <- data.frame(time = c(3, 1, 2), status = c(1, 0, 2), plain = c(5, 2, 4))
cohort$crea <- structure(c(1.2, 0.8, 1), label = "Creatinine, µmol/l")
cohort$age <- structure(c(61L, 47L, 55L), label = "Age", class = c("labelled", "integer"))
cohort$sex <- structure(factor(c("f", "m", "f")), label = "Sex")
cohort$smk <- haven::labelled(c(0, 1, 1), c(no = 0, yes = 1), label = "Smoker")
saveRDS(cohort, "labelled.rds")
